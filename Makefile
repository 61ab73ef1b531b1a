# A thin front for CMake and pytest. Whichever of them is missing is put into $(BUILD)/tools.
#
#   make                      builds everything
#   make demo                 builds weft and libnccl, then runs a short verified benchmark, on the GPU
#                             if there is one
#   make test                 runs the tests that need no GPU
#   make full-test            the same, with the slow rows of their tables that add the least
#   make gpu-test             runs the tests that need one, and fails without it
#   make hosts-test NET=tcp   runs the collective and fault suites across network namespaces, as root;
#                             NET may also be libfabric, plugin, or verbs on a stand-in library
#   make verbs-test           runs those suites on real verbs, in an emulated guest with Soft-RoCE
#   make trees-test           runs the contract, fault and chaos suites with the control plane of large jobs
#   make slurm-test           runs the collective and fault suites on ranks that Slurm starts, as root;
#                             MPI may be pmix, pmi2 or none
#   make mpirun-test          the same under the mpirun of Open MPI
#   make chaos                kills, stops, aborts and revokes ranks for ROUNDS=1000 rounds from SEED=1
#   make bench                measures the table of speed targets, into $(BUILD)/bench-table. NCCL=LIB,
#                             OPENMPI=PREFIX and MPICH=PREFIX name the peers; see docs/benchmarks.md
#   make install PREFIX=DIR
#   make package              makes a .deb and a tarball in PACKAGES=$(BUILD)/packages
#   make release NVCC=PATH    builds $(BUILD)/release/weft and its packages with the nvcc of CUDA 12.9
#   make clean
#
# WEFT_CUDA_ARCHS="80 90" names the GPUs to build for, and the build folder remembers it. Without
# it, demo and the tests build for this machine's GPUs, and the other targets for all.

BUILD ?= build
PREFIX ?= /usr/local
PYTHON ?= python3
NVCC ?= nvcc
JOBS ?= $(shell nproc)
GPU_JOBS ?= $(shell echo $$(($(JOBS) < 16 ? ($(JOBS) + 1) / 2 : 8)))
CMAKE_FLAGS ?=
PYTEST_FLAGS ?=
ROUNDS ?= 1000
SEED ?= 1
MPI ?= pmix
NET ?= tcp
BENCH_OUT ?= $(BUILD)/bench-table
BENCH_FLAGS ?=
RELEASE_ARCHS ?= 70 80 90 100 120
PACKAGES ?= $(BUILD)/packages

tool = $(PYTHON) tools/with_tool.py "$(BUILD)/tools"
cmake = MAKEFLAGS=--no-print-directory $(tool) cmake
pytest = WEFT_BUILD="$(BUILD)" $(tool) pytest
archs = $(if $(WEFT_CUDA_ARCHS),"-DWEFT_CUDA_ARCHS=$(WEFT_CUDA_ARCHS)")

# $(call build,FOLDER,OPTIONS[,TARGETS])
define build
@$(cmake) -S . -B "$(1)" $(2) $(CMAKE_FLAGS)
@$(cmake) --build "$(1)" --parallel $(JOBS) $(if $(3),--target $(3))
endef

# $(call pack,FOLDER) runs the CPack that came with the CMake that built it.
define pack
@"$$(sed -n 's/^CMAKE_CPACK_COMMAND:INTERNAL=//p' "$(1)/CMakeCache.txt")" \
--config "$(1)/CPackConfig.cmake" -B "$$(realpath -m "$(PACKAGES)")"
@rm -rf "$(PACKAGES)/_CPack_Packages"
endef

.PHONY: all local demo test full-test gpu gpu-test hosts-test verbs-test trees-test slurm-test \
	mpirun-test chaos bench install package release clean
.NOTPARALLEL:

all:
	$(call build,$(BUILD),-DWEFT_LOCAL_GPUS=OFF $(archs))

local:
	$(call build,$(BUILD),-DWEFT_LOCAL_GPUS=ON $(archs))

demo:
	$(call build,$(BUILD),-DWEFT_LOCAL_GPUS=ON $(archs),weft nccl)
	"$(BUILD)/bin/weft" bench --collectives allreduce,allgather,alltoall --sizes 1K:16M:128

test: local
	$(pytest) -m "not gpu and not exhaustive" $(PYTEST_FLAGS)

full-test: local
	$(pytest) -m "not gpu" $(PYTEST_FLAGS)

gpu:
	@PYTHONPATH=tests $(PYTHON) -c 'import harness, sys; \
	sys.exit(0 if harness.has_gpu() else "make gpu-test needs an NVIDIA GPU, and found none")'

# Most of the time goes into starting processes, so tests run side by side if pytest-xdist is there.
gpu-test: gpu local
	$(pytest) -m whole_gpu $(PYTEST_FLAGS); first=$$?; \
	$(pytest) -m "gpu and not whole_gpu" \
	$$($(pytest) --help | grep -q -e --dist && echo --numprocesses $(GPU_JOBS) --dist loadgroup) \
	$(PYTEST_FLAGS) && exit $$first

# `make test` runs tests/hosts and OpenSHMEM over TCP.
hosts-test: local
	WEFT_TEST_NET="$(NET)" $(pytest) -m "not gpu" tests/api/test_api_spread.py tests/faults \
	$(if $(filter tcp,$(NET)),,tests/hosts --ignore tests/hosts/test_tcp.py tests/shmem/test_shmem_hosts.py) \
	tests/recovery/test_training_example.py::test_training_goes_on_across_hosts \
	tests/chaos/test_chaos.py::test_ranks_survive_chaos_across_hosts $(PYTEST_FLAGS)

verbs-test: local
	@$(pytest) --version
	RDMA_GUEST_TIMEOUT=7200 tools/rdma-guest env WEFT_TEST_NET=verbs WEFT_TEST_HOSTS=ids \
	WEFT_TEST_GUEST=1 $(pytest) -m "not gpu" tests/verbs/test_guest.py tests/api/test_api_spread.py \
	tests/faults tests/chaos/test_chaos.py::test_ranks_survive_chaos_across_hosts $(PYTEST_FLAGS)

trees-test: local
	WEFT_TEST_DIRECT_RANKS=1 $(pytest) -m "not gpu" tests/api/test_api_cpu.py tests/faults \
	tests/recovery tests/chaos $(PYTEST_FLAGS)

launched = WEFT_TEST_NET="$(NET)" WEFT_TEST_LAUNCHER="$(1)" $(pytest) -m "not gpu" \
	tests/launchers/test_scenarios.py tests/faults $(PYTEST_FLAGS)

slurm-test: local
	$(call launched,srun-$(MPI))

mpirun-test: local
	$(call launched,mpirun)

chaos: local
	"$(BUILD)/tests/chaos_run" rounds=$(ROUNDS) seed=$(SEED)

# $(call option,NAME,VALUE) is nothing without a value.
option = $(if $(2),--$(1) $(2))

bench: local
	$(PYTHON) bench/table.py --weft "$(BUILD)/bin/weft" --out "$(BENCH_OUT)" \
	$(call option,nccl,$(NCCL)) $(call option,openmpi,$(OPENMPI)) $(call option,mpich,$(MPICH)) \
	$(call option,rows,$(ROWS)) $(call option,merge,$(MERGE)) $(call option,batches,$(BATCHES)) \
	$(call option,batch-ms,$(BATCH_MS)) $(BENCH_FLAGS)

install: all
	$(cmake) --install "$(BUILD)" --prefix "$(PREFIX)"

package: all
	$(call pack,$(BUILD))

# CUDA 12.9 builds for sm_70 as well as sm_120, and its code loads on every CUDA 12 driver.
release:
	@"$(NVCC)" --version | grep -q 'release 12\.9,' || \
	{ echo "make release needs NVCC=PATH to be the nvcc of CUDA 12.9; $(NVCC) is not" >&2; exit 1; }
	$(call build,$(BUILD)/release,-DWEFT_NVCC="$$(command -v "$(NVCC)")" -DWEFT_TESTS=OFF \
	"-DWEFT_CUDA_ARCHS=$(RELEASE_ARCHS)")
	$(cmake) --install "$(BUILD)/release" --prefix "$(BUILD)/release/weft"
	$(call pack,$(BUILD)/release)

clean:
	@test ! -e "$(BUILD)/CMakeLists.txt" || { echo "BUILD=$(BUILD) holds sources" >&2; exit 1; }
	rm -rf "$(BUILD)"
