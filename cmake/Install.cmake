# `cmake --install` and CPack. Every path in the package is relative, so the prefix can be moved.
include(CMakePackageConfigHelpers)

set(private_libdir ${CMAKE_INSTALL_LIBDIR}/tilewright)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/tilewright)

tilewright_install_dependencies(${private_libdir})
# The package brings NVRTC too, if that was downloaded into the source tree.
if(NVRTC_LIBRARY MATCHES "/\\.deps/")
  install(DIRECTORY ${nvrtc_dir}/ DESTINATION ${private_libdir} FILES_MATCHING PATTERN "*.so.*")
  set(nvrtc_dir)
endif()

# tilewright_install(TARGET FOLDER [more arguments of install(TARGETS)...])
function(tilewright_install target folder)
  tilewright_path_between(to_private ${folder} ${private_libdir})
  set_target_properties(${target} PROPERTIES INSTALL_RPATH "$ORIGIN/${to_private};${nvrtc_dir}")
  install(TARGETS ${target} ${ARGN} DESTINATION ${folder})
endfunction()

tilewright_install(tilewright ${CMAKE_INSTALL_LIBDIR} EXPORT tilewright)
tilewright_install(tilewright_cli ${CMAKE_INSTALL_BINDIR})
tilewright_install(tilewright-worker ${worker_install_dir})
install(DIRECTORY include/tilewright DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES LICENSE README.md CHANGELOG.md DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(DIRECTORY docs DESTINATION ${CMAKE_INSTALL_DOCDIR})

# The target depends on no other, so its file is the whole configuration.
install(EXPORT tilewright NAMESPACE tilewright:: DESTINATION ${package_dir}
  FILE tilewrightConfig.cmake)
write_basic_package_version_file(tilewrightConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/tilewrightConfigVersion.cmake DESTINATION ${package_dir})

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_SYSTEM_NAME ${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR})
  set(CPACK_STRIP_FILES ON)
  set(CPACK_SOURCE_GENERATOR TGZ)
  set(CPACK_SOURCE_IGNORE_FILES /\\\\.git/ /\\\\.deps/ ${PROJECT_SOURCE_DIR}/build)
  include(CPack)
endif()
