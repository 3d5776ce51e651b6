# docs/systems.md says what is tested where.
name: Tests

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 4 * * 1" # a dependency's new release can break an installation

permissions:
  contents: read

jobs:
  quick:
    name: Quick tests, Python ${{ matrix.python }}
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.12", "3.13", "3.14"]
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - run: scripts/lint
        if: matrix.python == '3.11'
      - run: scripts/test --quick

  packaging:
    name: Wheels, old pytest and this workflow
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: scripts/test --systems tests/systems/test_{wheels,old_pytest,workflows}.py

  simulated:
    name: Simulated clusters, ${{ matrix.system }}, Python ${{ matrix.python }}
    runs-on: ${{ matrix.system }}
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        system: [ubuntu-24.04-arm, macos-15, macos-15-intel, windows-2025]
        python: ["3.11", "3.14"]
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - uses: azure/setup-kubectl@v4
        with:
          version: v1.34.3
      - name: Install as a user does
        run: python -m pip install .
      - name: Roll out a Deployment
        working-directory: ${{ runner.temp }}
        env:
          KUBECONFIG: state/kubeconfig
        run: |
          kubeling up --detach --runtime simulated --state-dir state
          kubectl create deployment web --image=nginx:1.29 --replicas=3
          kubectl rollout status deployment/web --timeout=2m
          kubeling down --state-dir state
      - name: Install what the tests need
        run: python -m pip install hypothesis psutil pytest pytest-timeout pytest-xdist urllib3
      - run: python -m pytest @tests/systems/on_every_system.txt
