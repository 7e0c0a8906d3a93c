# All but its main is a library, which the Python package holds too.
file(GLOB sources CONFIGURE_DEPENDS *.cc)
list(FILTER sources EXCLUDE REGEX /main\\.cc$)
add_library(tilewright_commands STATIC ${sources})
tilewright_compile_options(tilewright_commands)
target_link_libraries(tilewright_commands PUBLIC tilewright_remote
  PRIVATE tilewright_export CLI11::CLI11 nlohmann_json::nlohmann_json)

add_executable(tilewright_cli main.cc)
tilewright_compile_options(tilewright_cli)
target_link_libraries(tilewright_cli PRIVATE tilewright_commands)
# Beside the worker. The generator expression keeps a multi-configuration build from adding a folder.
set_target_properties(tilewright_cli PROPERTIES
  OUTPUT_NAME tilewright RUNTIME_OUTPUT_DIRECTORY $<1:${PROJECT_BINARY_DIR}>)
