# Gives a target the project's warnings and the include roots of its private headers.
function(tilewright_compile_options target)
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wno-missing-field-initializers
    $<$<BOOL:${TILEWRIGHT_WERROR}>:-Werror>)
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    # GCC takes the sources of a unity build for headers, and from 12 on sees overlapping copies in
    # any `"text" + std::string` that it inlines.
    target_compile_options(${target} PRIVATE
      $<$<BOOL:${CMAKE_UNITY_BUILD}>:-Wno-subobject-linkage> $<$<CONFIG:Release>:-Wno-restrict>)
    # GCC 12 clones mutually recursive functions for a constant span, and then calls the clone with
    # other spans. That made the check's oracle take a select's sides at the wrong lanes.
    target_compile_options(${target} PRIVATE -fno-ipa-cp-clone)
  endif()
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR})
endfunction()

# tilewright_layer(NAME FOLDER [INTERNAL] USES layers... PRIVATE libraries...)
# Builds the sources of one folder, but for a main.cc, as the static library tilewright_NAME. Unless
# it is INTERNAL, they are part of the public library. The layers that it USES must be declared
# before it, and its build fails if one of its files includes a header of any other folder.
function(tilewright_layer name folder)
  cmake_parse_arguments(ARG INTERNAL "" "USES;PRIVATE" ${ARGN})
  set(layer tilewright_${name})
  set(root ${PROJECT_SOURCE_DIR})
  file(GLOB files CONFIGURE_DEPENDS ${root}/${folder}/*.cc ${root}/${folder}/*.h)
  set(sources ${files})
  list(FILTER sources EXCLUDE REGEX "/main\\.cc$|\\.h$")

  set(visible ${folder} include/tilewright)
  foreach(used IN LISTS ARG_USES)
    get_property(folders GLOBAL PROPERTY visible_from_${used})
    list(APPEND visible ${folders})
  endforeach()
  list(REMOVE_DUPLICATES visible)
  set_property(GLOBAL PROPERTY visible_from_${layer} ${visible})
  # A step of its own, so that every layer keeps the same include path.
  set(checker ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/CheckIncludes.cmake)
  add_custom_command(OUTPUT ${layer}.checked DEPENDS ${files} ${checker}
    COMMAND ${CMAKE_COMMAND} -DROOT=${root} -DFOLDER=${folder} "-DVISIBLE=${visible}" -P ${checker}
    COMMAND ${CMAKE_COMMAND} -E touch ${layer}.checked
    COMMENT "Checking the includes of ${folder}" VERBATIM)

  add_library(${layer} STATIC ${sources} ${layer}.checked)
  tilewright_compile_options(${layer})
  target_include_directories(${layer} PUBLIC ${root}/include)
  target_compile_features(${layer} PUBLIC cxx_std_20)
  target_link_libraries(${layer} PUBLIC ${ARG_USES} PRIVATE ${ARG_PRIVATE})
  if(NOT ARG_INTERNAL)
    target_sources(tilewright PRIVATE $<TARGET_OBJECTS:${layer}>)
    target_link_libraries(tilewright PRIVATE ${layer})
  endif()
endfunction()
