# Set-up that the scripts share. Each step does nothing if it has been done.
cd "$(dirname "${BASH_SOURCE[0]}")/.."

CONTAINER_PACKAGES=(containerd runc containernetworking-plugins iproute2 nftables)

debian_packages() {
  local missing=() sudo=() package
  for package in "$@"; do
    # Docker's own packages bring containerd and runc, and Debian's would replace them.
    [[ $package =~ ^(containerd|runc)$ ]] && command -v "$package" >/dev/null && continue
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  [[ $EUID == 0 ]] || sudo=(sudo)
  "${sudo[@]}" apt-get update -qq
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# Takes one program out of a package. To install the package would also start it as a service.
debian_program() {
  local bin=${KUBELING_TOOLS:-$PWD/.tools}/bin folder sudo=()
  PATH=$bin:$PATH command -v "$1" >/dev/null && return
  [[ $EUID == 0 ]] || sudo=(sudo)
  "${sudo[@]}" apt-get update -qq
  folder=$(mktemp -d)
  (cd "$folder" && apt-get download -qq -o APT::Sandbox::User=root "$1" && dpkg-deb -x ./*.deb .)
  install -D "$folder/usr/bin/$1" "$bin/$1"
  rm -r "$folder"
}

python_environment() {
  local stamp=.venv/installed-from wanted
  wanted=$(cat requirements.lock pyproject.toml | sha256sum)
  [[ $(cat $stamp 2>/dev/null) == "$wanted" ]] && return
  python3 -c 'import ensurepip' 2>/dev/null || debian_packages python3-venv ca-certificates
  python3 -m venv .venv
  .venv/bin/python -m pip install --quiet --disable-pip-version-check -r requirements.lock
  .venv/bin/python -m pip install --quiet --disable-pip-version-check \
    --no-deps --no-build-isolation --editable .
  .venv/bin/python -m compileall -q src
  echo "$wanted" >$stamp
}
