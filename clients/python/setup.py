"""Compiles the API's .proto files into the descriptors that the package loads."""

from pathlib import Path

from grpc_tools import protoc
from setuptools import setup

HERE = Path(__file__).resolve().parent
PROTOS = HERE.parent.parent / "proto"
DESCRIPTORS = HERE / "rap_client" / "api.binpb"

# A source distribution has the descriptors, and no .proto files.
if (PROTOS / "rap").is_dir():
    options = [f"-I{PROTOS}", "--include_imports", f"--descriptor_set_out={DESCRIPTORS}"]
    if protoc.main(["protoc", *options, "rap/v1/lookup.proto", "rap/v1/ingest.proto"]) != 0:
        raise SystemExit("protoc failed")
if not DESCRIPTORS.exists():
    raise SystemExit(f"{PROTOS} is missing: install from a whole checkout of rap")

setup()
