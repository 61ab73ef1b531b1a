add_executable(sanitizer_mistakes mistakes.c)
target_link_libraries(sanitizer_mistakes PRIVATE Threads::Threads)
