add_executable(time_recovery recovery/main.c recovery/trial.c)
target_link_libraries(time_recovery PRIVATE nccl weft_node)

add_executable(time_scale scale/measure.c scale/hosts.c)
target_link_libraries(time_scale PRIVATE nccl weft_base)
add_executable(simulate_scale scale/simulate.c scale/network.c)
target_link_libraries(simulate_scale PRIVATE weft_control)

add_executable(time_relay relay/main.c relay/bare.c relay/relayed.c)
target_link_libraries(time_relay PRIVATE weft_link)
