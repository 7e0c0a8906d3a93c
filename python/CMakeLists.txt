# The extension module. pyproject.toml builds it, and packs what is installed here with tilewright/.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module
  OPTIONAL_COMPONENTS Development.SABIModule)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS native/*.cc)
nanobind_add_module(_native STABLE_ABI NB_SUPPRESS_WARNINGS ${sources})
tilewright_compile_options(_native)
target_link_libraries(_native PRIVATE tilewright_commands dlpack::dlpack)
# It exports nothing of the layers, so a process may hold libtilewright.so as well.
target_link_options(_native PRIVATE LINKER:--exclude-libs,ALL)

if(SKBUILD)
  set_target_properties(_native tilewright-worker PROPERTIES INSTALL_RPATH $ORIGIN)
  install(TARGETS _native tilewright-worker DESTINATION tilewright)
  tilewright_install_dependencies(tilewright)
endif()
