cmake_minimum_required(VERSION 3.22)
project(tilewright VERSION 0.1.0 LANGUAGES CXX)

option(TILEWRIGHT_BUILD_TESTS "Build the tests and the examples" ${PROJECT_IS_TOP_LEVEL})
option(TILEWRIGHT_INSTALL "Have the install target include Tilewright" ON)
option(TILEWRIGHT_PYTHON "Build the extension of the Python package" OFF)
option(TILEWRIGHT_WERROR "Treat warnings as errors" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
# With CMAKE_UNITY_BUILD, each folder is one unit, so its file-local names must all differ.
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0 CACHE STRING "Sources in each unit; 0 is a whole folder")
if(PROJECT_IS_TOP_LEVEL)
  find_program(CMAKE_CXX_COMPILER_LAUNCHER ccache)
  if(NOT CMAKE_CXX_COMPILER_LAUNCHER)
    unset(CMAKE_CXX_COMPILER_LAUNCHER CACHE)
  endif()
endif()

include(cmake/Sanitizers.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Library.cmake)
include(cmake/Layers.cmake)

# Each layer may use only those above it.
tilewright_layer(support src/support USES fmt::fmt
  PRIVATE spdlog::spdlog_header_only tilewright_unistring Threads::Threads)
target_compile_definitions(tilewright_support PRIVATE TILEWRIGHT_VERSION="${PROJECT_VERSION}")
tilewright_layer(index src/index USES tilewright_support)
tilewright_layer(ir src/ir USES tilewright_index)
tilewright_layer(frontend src/frontend USES tilewright_ir PRIVATE tilewright_unistring)
target_include_directories(tilewright_frontend SYSTEM PRIVATE ${RAPIDJSON_INCLUDE_DIR})
tilewright_layer(intrinsics intrinsics USES tilewright_ir)
tilewright_layer(analysis src/analysis USES tilewright_ir)
tilewright_layer(schedule src/schedule
  USES tilewright_analysis tilewright_frontend tilewright_intrinsics
  PRIVATE nlohmann_json::nlohmann_json)
tilewright_layer(lower src/lower USES tilewright_analysis)
tilewright_layer(codegen src/codegen USES tilewright_ir)
tilewright_layer(simulate src/simulate USES tilewright_ir)
tilewright_layer(runtime src/runtime USES tilewright_ir
  PRIVATE tilewright_cuda_headers dlpack::dlpack Threads::Threads ${CMAKE_DL_LIBS})
tilewright_layer(export src/export USES tilewright_codegen tilewright_runtime)
tilewright_layer(database src/database USES tilewright_ir PRIVATE SQLite::SQLite3 OpenSSL::Crypto)
tilewright_layer(rules_common rules/common USES tilewright_schedule)
tilewright_layer(rules_contraction rules/contraction USES tilewright_rules_common)
tilewright_layer(rules_gpu rules/gpu USES tilewright_rules_contraction)
tilewright_layer(rules_warpgroup rules/gpu/warpgroup USES tilewright_rules_gpu)
tilewright_layer(rules_warp rules/gpu/warp USES tilewright_rules_gpu)
tilewright_layer(rules_cpu rules/cpu USES tilewright_rules_contraction)
tilewright_layer(rules rules
  USES tilewright_rules_warpgroup tilewright_rules_warp tilewright_rules_cpu)
tilewright_layer(operators operators USES tilewright_schedule)
tilewright_layer(postprocs postprocs USES tilewright_schedule tilewright_lower)
tilewright_layer(check search/check USES tilewright_schedule)
tilewright_layer(measure search/measure
  USES tilewright_check tilewright_rules tilewright_operators tilewright_postprocs
       tilewright_codegen tilewright_simulate tilewright_runtime
  PRIVATE cereal::cereal Threads::Threads)
tilewright_layer(search search USES tilewright_measure tilewright_database
  PRIVATE Eigen3::Eigen Threads::Threads)
tilewright_layer(cluster search/cluster USES tilewright_search PRIVATE nlohmann_json::nlohmann_json)
include(cmake/Worker.cmake)

add_subdirectory(cli)
if(TILEWRIGHT_PYTHON)
  add_subdirectory(python)
endif()
if(TILEWRIGHT_INSTALL)
  include(cmake/Install.cmake)
endif()

if(TILEWRIGHT_BUILD_TESTS)
  add_subdirectory(benchmarks)
  add_subdirectory(examples)
  enable_testing()
  add_subdirectory(tests)
endif()
