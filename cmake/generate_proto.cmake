# Run by the build: writes C for each .proto file under SOURCE, and their descriptor set, to OUTPUT.
file(GLOB_RECURSE protos RELATIVE ${SOURCE} ${SOURCE}/*.proto)
file(REMOVE_RECURSE ${WORK})
file(MAKE_DIRECTORY ${WORK}/c)

foreach(proto ${protos})
  file(READ ${SOURCE}/${proto} text)
  string(REGEX REPLACE "([ {\t])string( +[a-zA-Z0-9_]+ *= *[0-9])" "\\1bytes\\2" text "${text}")
  file(WRITE ${WORK}/bytes/${proto} "${text}")
endforeach()

execute_process(
  COMMAND ${PROTOC} --plugin=${PROTOC_GEN_C} -I${WORK}/bytes --c_out=${WORK}/c ${protos}
  COMMAND_ERROR_IS_FATAL ANY)
execute_process(
  COMMAND ${PROTOC} -I${SOURCE} --include_imports --descriptor_set_out=${WORK}/set.binpb ${protos}
  COMMAND_ERROR_IS_FATAL ANY)

file(READ ${WORK}/set.binpb hex HEX)
string(REGEX REPLACE "(..)" "0x\\1," bytes "${hex}")
file(WRITE ${WORK}/c/descriptor_set.c
  "#include \"lib/base/proto.h\"\n"
  "const uint8_t rap_descriptor_set[] = {${bytes}};\n"
  "const size_t rap_descriptor_set_size = sizeof rap_descriptor_set;\n")

# Unchanged files keep their times, so that what includes them is not compiled again.
file(GLOB_RECURSE written RELATIVE ${WORK}/c ${WORK}/c/*)
foreach(name ${written})
  cmake_path(GET name PARENT_PATH folder)
  file(MAKE_DIRECTORY ${OUTPUT}/${folder})
  file(COPY_FILE ${WORK}/c/${name} ${OUTPUT}/${name} ONLY_IF_DIFFERENT)
endforeach()
