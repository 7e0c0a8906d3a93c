# Each file is a program of its own, and sees only the public headers.
file(GLOB examples CONFIGURE_DEPENDS *.cc)
foreach(source IN LISTS examples)
  cmake_path(GET source STEM name)
  add_executable(example_${name} ${source})
  target_compile_options(example_${name} PRIVATE -Wall -Wextra -Wno-missing-field-initializers
    $<$<BOOL:${TILEWRIGHT_WERROR}>:-Werror>)
  target_link_libraries(example_${name} PRIVATE tilewright::tilewright ${CMAKE_DL_LIBS})
  set_target_properties(example_${name} PROPERTIES OUTPUT_NAME ${name})
endforeach()
