add_executable(fault_puppet puppet.c streams.c)
target_link_libraries(fault_puppet PRIVATE nccl ${CMAKE_DL_LIBS})
