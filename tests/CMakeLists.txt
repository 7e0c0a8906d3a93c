find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)
include(GoogleTest)

# The tests link the layers statically, so they look for the worker beside themselves.
file(CREATE_LINK ../tilewright-worker ${CMAKE_CURRENT_BINARY_DIR}/tilewright-worker SYMBOLIC)

# tilewright_tests(FOLDER libraries...) builds the tests of one folder as test_FOLDER.
function(tilewright_tests folder)
  file(GLOB sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/${folder}/*.cc)
  add_executable(test_${folder} ${sources})
  tilewright_compile_options(test_${folder})
  # Optimising test code fully costs more time than it saves.
  target_compile_options(test_${folder} PRIVATE $<$<CONFIG:Release>:-O1>)
  target_compile_definitions(test_${folder} PRIVATE TILEWRIGHT_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  target_link_libraries(test_${folder} PRIVATE ${ARGN} GTest::gmock GTest::gtest_main)
  # Tuning makes a key, which does not belong in the home of whoever runs the tests.
  gtest_discover_tests(test_${folder} DISCOVERY_MODE PRE_TEST
    PROPERTIES LABELS ${folder} ENVIRONMENT XDG_STATE_HOME=${CMAKE_CURRENT_BINARY_DIR}/state)
endfunction()

tilewright_tests(index tilewright_index rapidcheck)
tilewright_tests(ir tilewright_frontend)
tilewright_tests(frontend tilewright_frontend)
tilewright_tests(schedule tilewright_schedule)
tilewright_tests(lower tilewright_measure)
tilewright_tests(codegen tilewright_codegen tilewright_intrinsics tilewright_runtime
  tilewright_simulate)
tilewright_tests(intrinsics tilewright_codegen tilewright_intrinsics tilewright_runtime
  tilewright_simulate)
tilewright_tests(simulate tilewright_measure)
tilewright_tests(runtime tilewright_runtime)
tilewright_tests(database tilewright_database SQLite::SQLite3)
tilewright_tests(rules tilewright_cost)
tilewright_tests(operators tilewright_search)
tilewright_tests(check tilewright_worker_parts)
tilewright_tests(measure tilewright_worker_parts tilewright_cuda_headers)
add_dependencies(test_measure tilewright-worker)
tilewright_tests(search tilewright_search tilewright_cuda_headers dlpack::dlpack)
tilewright_tests(remote tilewright_remote)
tilewright_tests(export tilewright_export tilewright_search)
tilewright_tests(cli tilewright_search nlohmann_json::nlohmann_json)
add_dependencies(test_cli tilewright_cli)
tilewright_tests(fuzz tilewright_schedule)

if(TILEWRIGHT_FUZZ)
  add_executable(fuzzer fuzz/targets.cc fuzz/libfuzzer.cc)
  tilewright_compile_options(fuzzer)
  target_link_libraries(fuzzer PRIVATE tilewright_schedule)
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
endif()

# These examples check their own kernels: on a GPU if there is one, and else on the host.
foreach(example hand_schedule extend scatter_and_argwhere)
  add_test(NAME Example.${example} COMMAND example_${example})
endforeach()

# A project outside the checkout, against the installed package.
if(TILEWRIGHT_INSTALL)
  add_test(NAME Package.installed
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/package/test.sh install ${PROJECT_BINARY_DIR}
      -DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER} -DCMAKE_CXX_FLAGS=${CMAKE_CXX_FLAGS})
endif()

add_test(NAME Layers.enforced COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/layers/test.sh
  -G ${CMAKE_GENERATOR} -DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER})

# The built-in costs must still pick well among recorded times: a mean regret under 1.10.
add_test(NAME Benchmarks.judge
  COMMAND search_bench judge ${PROJECT_SOURCE_DIR}/benchmarks/recordings/h200_searches.txt)
set_tests_properties(Benchmarks.judge PROPERTIES
  PASS_REGULAR_EXPRESSION "\nmean +[0-9][0-9][0-9][0-9]+ +[0-9.]+ +[0-9.]+ +1\\.0[0-9]+\n")
