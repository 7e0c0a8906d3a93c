find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(spdlog REQUIRED)
find_package(nlohmann_json 3.10 REQUIRED)
find_package(cereal REQUIRED)
find_package(Eigen3 3.4 REQUIRED NO_MODULE)
find_package(SQLite3 REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)
find_package(CLI11 REQUIRED)
find_package(dlpack REQUIRED)
find_path(RAPIDJSON_INCLUDE_DIR rapidjson/encodedstream.h REQUIRED)

find_path(UNISTRING_INCLUDE_DIR uniconv.h REQUIRED)
find_library(UNISTRING_LIBRARY unistring REQUIRED)
add_library(tilewright_unistring INTERFACE)
target_include_directories(tilewright_unistring SYSTEM INTERFACE ${UNISTRING_INCLUDE_DIR})
target_link_libraries(tilewright_unistring INTERFACE ${UNISTRING_LIBRARY})

# Installs in FOLDER the libraries whose sonames differ between distributions, so that a package
# brings its own. Each is a file under its soname, since a wheel holds no links.
function(tilewright_install_dependencies folder)
  get_target_property(fmt_type fmt::fmt TYPE)
  if(fmt_type STREQUAL SHARED_LIBRARY)
    install(FILES $<TARGET_FILE:fmt::fmt> DESTINATION ${folder}
      RENAME $<TARGET_SONAME_FILE_NAME:fmt::fmt>)
  endif()
  file(REAL_PATH ${UNISTRING_LIBRARY} unistring)
  if(unistring MATCHES "libunistring\\.so\\.[0-9]+")
    install(FILES ${unistring} DESTINATION ${folder} RENAME ${CMAKE_MATCH_0})
  endif()
endfunction()

# FindCUDAToolkit rejects a prefix without nvcc, and two headers are all that the build needs.
# scripts/setup.sh puts them in .deps, with NVRTC, where there is no toolkit, or one that is too old.
# A build by pip has them in NVIDIA's wheels, in the prefix path.
set(cuda_hints ${CUDAToolkit_ROOT} ${PROJECT_SOURCE_DIR}/.deps/cuda
  $ENV{CUDA_HOME} $ENV{CUDA_PATH} /usr/local/cuda ${CMAKE_PREFIX_PATH})
find_path(NVRTC_INCLUDE_DIR nvrtc.h NO_CMAKE_PATH HINTS ${cuda_hints}
  PATH_SUFFIXES include targets/x86_64-linux/include targets/sbsa-linux/include nvidia/cu13/include
  REQUIRED)
add_library(tilewright_cuda_headers INTERFACE)
target_include_directories(tilewright_cuda_headers SYSTEM INTERFACE ${NVRTC_INCLUDE_DIR})

# NVRTC is opened at run time. The one that belongs to those headers is put on the loader's path.
find_library(NVRTC_LIBRARY nvrtc NO_CMAKE_PATH HINTS ${cuda_hints}
  PATH_SUFFIXES lib64 lib targets/x86_64-linux/lib targets/sbsa-linux/lib)
if(NVRTC_LIBRARY)
  cmake_path(GET NVRTC_LIBRARY PARENT_PATH nvrtc_dir)
  list(APPEND CMAKE_BUILD_RPATH ${nvrtc_dir})
endif()
