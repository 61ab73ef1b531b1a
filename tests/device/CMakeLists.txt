if(COMMAND add_guest_program)
  enable_language(CXX)
endif()
add_cuda_program(device_cases main.cu lsa.cu gin.cu trouble.cu host.cu releases.cu)
