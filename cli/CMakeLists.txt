file(GLOB sources CONFIGURE_DEPENDS *.c bench/*.c doctor/*.c status/*.c trace/*.c)
add_executable(weft ${sources})
target_include_directories(weft PRIVATE .)
# The command opens libnccl.so.2 by path, as it does any other, and so never links it.
target_link_libraries(weft PRIVATE weft_diag m)
set_target_properties(weft PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
install(TARGETS weft RUNTIME DESTINATION bin)

add_executable(ncclras ncclras/ncclras.c command.c)
target_include_directories(ncclras PRIVATE .)
target_link_libraries(ncclras PRIVATE weft_base)
set_target_properties(ncclras PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/libexec/weft)
install(TARGETS ncclras RUNTIME DESTINATION libexec/weft)
add_subdirectory(osh)
