# Compiles proto/ into the target rap_proto. lib/base/proto.h says why strings become bytes.
find_program(PROTOC protoc REQUIRED)
find_program(PROTOC_GEN_C protoc-gen-c REQUIRED)

file(GLOB_RECURSE protos CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/proto proto/*.proto)
list(TRANSFORM protos PREPEND ${PROJECT_SOURCE_DIR}/proto/ OUTPUT_VARIABLE proto_paths)
list(TRANSFORM protos REPLACE "(.*)\\.proto" "${RAP_GENERATED}/\\1.pb-c.c" OUTPUT_VARIABLE sources)
list(TRANSFORM protos REPLACE "(.*)\\.proto" "${RAP_GENERATED}/\\1.pb-c.h" OUTPUT_VARIABLE headers)
list(APPEND sources ${RAP_GENERATED}/descriptor_set.c)

add_custom_command(
  OUTPUT ${sources} ${headers}
  COMMAND ${CMAKE_COMMAND} -DPROTOC=${PROTOC} -DPROTOC_GEN_C=${PROTOC_GEN_C}
          -DSOURCE=${PROJECT_SOURCE_DIR}/proto -DWORK=${PROJECT_BINARY_DIR}/proto
          -DOUTPUT=${RAP_GENERATED} -P ${CMAKE_CURRENT_LIST_DIR}/generate_proto.cmake
  DEPENDS ${proto_paths} ${CMAKE_CURRENT_LIST_DIR}/generate_proto.cmake
  COMMENT "Generating C from proto/")

add_library(rap_proto STATIC ${sources})
target_link_libraries(rap_proto PUBLIC rap_dependencies)
