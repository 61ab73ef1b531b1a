add_executable(status_dump dump.c)
target_link_libraries(status_dump PRIVATE unit_cases weft_diag)

add_executable(puppet puppet.c)
target_link_libraries(puppet PRIVATE nccl ${CMAKE_DL_LIBS})
