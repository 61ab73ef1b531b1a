add_executable(time_recovery recovery/main.c recovery/trial.c)
target_link_libraries(time_recovery PRIVATE nccl weft_node)
