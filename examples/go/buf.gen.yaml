version: v2
inputs:
  - directory: ../..
    paths: [../../proto/rap/v1/lookup.proto, ../../proto/rap/v1/value.proto]
managed:
  enabled: true
  override:
    - file_option: go_package_prefix
      value: example.com/plays
plugins:
  - local: protoc-gen-go
    out: .
    opt: paths=source_relative
  - local: protoc-gen-go-grpc
    out: .
    opt: paths=source_relative
