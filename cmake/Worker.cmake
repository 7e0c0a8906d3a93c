# The process in which kernels are measured. All but its main is a library, for the tests.
set(worker_folder ${PROJECT_SOURCE_DIR}/search/measure/worker)
file(GLOB worker_sources CONFIGURE_DEPENDS ${worker_folder}/*.cc)
list(REMOVE_ITEM worker_sources ${worker_folder}/main.cc)
add_library(tilewright_worker_parts STATIC ${worker_sources})
tilewright_compile_options(tilewright_worker_parts)
target_link_libraries(tilewright_worker_parts PUBLIC tilewright_measure Threads::Threads)

add_executable(tilewright-worker ${worker_folder}/main.cc)
tilewright_compile_options(tilewright-worker)
target_link_libraries(tilewright-worker PRIVATE tilewright_worker_parts)
# The generator expression keeps a multi-configuration build from adding a subfolder.
set_target_properties(tilewright-worker PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY $<1:${PROJECT_BINARY_DIR}>)

# Whatever can tune needs the worker, and falls back on this path to it.
add_dependencies(tilewright_search tilewright-worker)
set_source_files_properties(${PROJECT_SOURCE_DIR}/search/measure/process.cc PROPERTIES
  COMPILE_DEFINITIONS TILEWRIGHT_BUILT_WORKER="${PROJECT_BINARY_DIR}/tilewright-worker")
