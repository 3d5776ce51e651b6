#!/usr/bin/env python3
"""Writes the schema table from the Go types of the Kubernetes API.

    scripts/generate_schema.py FOLDER

FOLDER holds checkouts named api, apimachinery, apiextensions-apiserver, kube-aggregator and
metrics, all at tag v0.34.3. Only facts are read: names, types, numbers and markers, never prose.
"""

import json
import re
import sys
from dataclasses import dataclass
from pathlib import Path

TABLE = Path(__file__).parent.parent / "src/kubeling/machinery/schema/table.json"
META = "k8s.io/apimachinery/pkg/apis/meta/v1"
EXTENSIONS = "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
AGGREGATOR = "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"
METRICS = "k8s.io/metrics/pkg/apis/metrics/v1beta1"
SCALARS = {
    "string": "string",
    "bool": "bool",
    "int": "int64",
    "int32": "int32",
    "int64": "int64",
    "float64": "float",
    "[]byte": "bytes",
}
# Types whose JSON form is not that of their Go fields.
CUSTOM = {
    f"{META}.Time": "time",
    f"{META}.MicroTime": "microtime",
    f"{META}.Duration": "duration",
    f"{META}.FieldsV1": "any",
    f"{EXTENSIONS}.JSON": "any",
    f"{EXTENSIONS}.JSONSchemaPropsOrArray": "schema-or-array",
    f"{EXTENSIONS}.JSONSchemaPropsOrBool": "schema-or-bool",
    f"{EXTENSIONS}.JSONSchemaPropsOrStringArray": "schema-or-strings",
    "k8s.io/apimachinery/pkg/api/resource.Quantity": "quantity",
    "k8s.io/apimachinery/pkg/runtime.RawExtension": "any",
    "k8s.io/apimachinery/pkg/types.UID": "string",
    "k8s.io/apimachinery/pkg/types.NodeName": "string",
    "k8s.io/apimachinery/pkg/util/intstr.IntOrString": "intorstring",
}
FIELD = re.compile(r"\t(?:(\w+)\s+)?([\w.*\[\]]+)\s+`(.*)`")
CONSTANT = re.compile(r'^(?:\t|const )(\w+)(?:[ \t]+(\w+))?\s*= (?:(\w+)\()?"(.*?)"', re.M)


@dataclass
class Declaration:
    package: str
    imports: dict
    markers: dict
    underlying: str
    fields: list  # of (markers, Go name, Go type, tags)


def markers_of(comments):
    markers = {}
    for line in comments:
        if found := re.match(r"\s*//\s*\+([\w:-]+)(?:=(.*))?", line):
            markers.setdefault(found[1], []).append((found[2] or "").strip())
    return markers


def declarations_in(package, text):
    imports = {
        alias or path.rsplit("/", 1)[-1]: path
        for alias, path in re.findall(r'^(?:\t|import )(?:(\w+) )?"(k8s\.io/.*)"$', text, re.M)
    }
    comments, current = [], None
    for line in text.splitlines():
        if not line.strip() or line.lstrip().startswith("//"):
            comments.append(line)
            continue
        if found := re.match(r"type (\w+) (?:= )?([\w.*\[\]]+)", line):
            current = Declaration(package, imports, markers_of(comments), found[2], [])
            yield f"{package}.{found[1]}", current
            if not line.endswith("{"):
                current = None
        elif line == "}":
            current = None
        elif current and (found := FIELD.match(line)):
            tags = dict(re.findall(r'(\w+):"(.*?)"', found[3]))
            current.fields.append((markers_of(comments), found[1], found[2], tags))
        comments = []


def short_name(package):
    return ".".join(package.split("/")[-2:])


class Source:
    def __init__(self, folder):
        versions = sorted(path for path in folder.glob("api/*/v[12]") if path.is_dir())
        self.packages = [f"k8s.io/{path.relative_to(folder)}" for path in versions]
        self.packages += [META, EXTENSIONS, AGGREGATOR, METRICS]
        self.declarations, self.constants, self.enums, self.groups = {}, {}, {}, {}
        for package in self.packages:
            for path in sorted((folder / package.removeprefix("k8s.io/")).glob("*.go")):
                if not path.name.endswith(("_test.go", ".pb.go")):
                    self.read(package, path.read_text())

    def read(self, package, text):
        self.declarations.update(declarations_in(package, text))
        for name, declared, cast, value in CONSTANT.findall(text):
            self.constants[f"{package}.{name}"] = value
            self.enums.setdefault(f"{package}.{declared or cast}", set()).add(value)
            if name == "GroupName":
                self.groups[package] = value

    def resolve(self, go_type, scope):
        """Returns the table's name for a Go type, and the facts that the type brings along."""
        go_type = go_type.removeprefix("*")
        if go_type in SCALARS:
            return SCALARS[go_type], {}
        if found := re.fullmatch(r"(map)?\[[\w.]*\](.*)", go_type):
            item, facts = self.resolve(found[2], scope)
            return ("{}" if found[1] else "[]") + item, facts
        alias, _, name = go_type.rpartition(".")
        full = f"{scope.imports[alias] if alias else scope.package}.{name}"
        if full in CUSTOM:
            return CUSTOM[full], {}
        target = self.declarations[full]
        if target.underlying == "struct":
            return f"{short_name(target.package)}.{name}", {}
        resolved, facts = self.resolve(target.underlying, target)
        if "enum" in target.markers:
            facts = {"enum": sorted(self.enums[full])}
        if target.markers.get("protobuf") is not None and resolved.startswith("[]"):
            facts = {"wrapped": True}  # protobuf holds such a list in a message of its own
        return resolved, facts

    def default(self, text, scope):
        if found := re.fullmatch(r"ref\((.*)\)", text):
            return self.constants[found[1] if "/" in found[1] else f"{scope.package}.{found[1]}"]
        return json.loads(text)

    def field(self, scope, markers, go_name, go_type, tags):
        name, *options = tags["json"].split(",")
        type_name, facts = self.resolve(go_type, scope)
        row = {"name": name or go_name or "", "type": type_name}
        if "protobuf" in tags and tags["protobuf"] != "-":
            row["number"] = int(tags["protobuf"].split(",")[1])
        optional = "optional" in markers or "omitempty" in options
        flags = {
            "inline": not name and not go_name,
            "pointer": go_type.startswith("*"),
            "omitempty": "omitempty" in options,
            "omitzero": "omitzero" in options,
            "required": bool(name) and ("required" in markers or not optional),
            "atomic": ["atomic"] in (markers.get("mapType"), markers.get("structType")),
            "granular": markers.get("structType") == ["granular"],
            "listType": markers.get("listType", [""])[0],
            "listKeys": markers.get("listMapKey"),
            "patchStrategy": tags.get("patchStrategy"),
            "patchKey": tags.get("patchMergeKey"),
        }
        row |= {flag: value for flag, value in flags.items() if value} | facts
        if "default" in markers:
            row["default"] = self.default(markers["default"][0], scope)
        return row

    def structs(self):
        for full, declared in sorted(self.declarations.items()):
            name = full.rpartition(".")[2]
            fields = [f for f in declared.fields if f[3].get("json", "-") != "-"]
            if declared.underlying != "struct" or full in CUSTOM or name[0].islower():
                continue
            if declared.fields and not fields:
                continue
            try:
                rows = [self.field(declared, *field) for field in fields]
            except KeyError as missing:
                print(f"left out {full}: it needs {missing}", file=sys.stderr)
                continue
            atomic = declared.markers.get("structType") == ["atomic"]
            yield f"{short_name(declared.package)}.{name}", atomic, rows


def render(source):
    """One field a line, so that a new Kubernetes version makes a readable diff."""
    packages = [
        f"{json.dumps(short_name(package))}: "
        + json.dumps({"group": source.groups[package], "path": package})
        for package in source.packages
    ]
    types = [
        f'{json.dumps(name)}: {{"atomic": {json.dumps(atomic)}, "fields": ['
        + ",".join(f"\n  {json.dumps(row, separators=(',', ':'))}" for row in rows)
        + "]}"
        for name, atomic, rows in source.structs()
    ]
    return (
        '{"packages": {\n' + ",\n".join(packages) + '},\n"types": {\n' + ",\n".join(types) + "}}\n"
    )


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    TABLE.write_text(render(Source(Path(sys.argv[1]))))
