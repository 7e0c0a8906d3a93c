# The process in which kernels are measured. All but its main is in libraries, for the tests.
tilewright_layer(machine search/measure/worker/machine INTERNAL USES tilewright_measure)
tilewright_layer(vendor search/measure/worker/vendor INTERNAL USES tilewright_machine)
tilewright_layer(worker_parts search/measure/worker INTERNAL USES tilewright_vendor Threads::Threads)

add_executable(tilewright-worker ${PROJECT_SOURCE_DIR}/search/measure/worker/main.cc)
tilewright_compile_options(tilewright-worker)
target_link_libraries(tilewright-worker PRIVATE tilewright_worker_parts)
# The generator expression keeps a multi-configuration build from adding a subfolder.
set_target_properties(tilewright-worker PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY $<1:${PROJECT_BINARY_DIR}>)

# Whatever can tune needs the worker, and looks for it from its own place.
add_dependencies(tilewright_search tilewright-worker)
set(worker_install_dir ${CMAKE_INSTALL_LIBEXECDIR}/tilewright)
tilewright_path_between(lib_to_worker ${CMAKE_INSTALL_LIBDIR} ${worker_install_dir})
tilewright_path_between(bin_to_worker ${CMAKE_INSTALL_BINDIR} ${worker_install_dir})
set_property(SOURCE ${PROJECT_SOURCE_DIR}/search/measure/process.cc PROPERTY COMPILE_DEFINITIONS
  TILEWRIGHT_LIB_TO_WORKER="${lib_to_worker}" TILEWRIGHT_BIN_TO_WORKER="${bin_to_worker}")
