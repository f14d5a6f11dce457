version: v2
modules:
  - path: proto
lint:
  use: [STANDARD]
  ignore: [proto/grpc, proto/arrow] # Other projects' interfaces, which keep their own names.
breaking:
  use: [WIRE_JSON]
