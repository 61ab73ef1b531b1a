/* device/releases.cu: programs that were built against NVIDIA's headers of various releases.
 *
 * They know the structs only as offsets, which test_layouts.py checks against those headers. */
#include <string.h>

#include "rank.h"

#undef ncclDevCommCreate
extern "C" ncclResult_t ncclDevCommCreate(ncclComm_t, const void *, void *);

constexpr uint32_t MAGIC = 0xcafebeef;
constexpr unsigned char UNTOUCHED = 0xa5;
constexpr int BARRIERS = 3;

struct Release {
    uint32_t version;
    size_t requirement_bytes, property_bytes, bytes;
    size_t rank, flat_base, stride, multimem, barrier, abort; /* in ncclDevComm */
};

static const Release releases[] = {
    { 22809, 56, 0, 200, 0, 48, 64, 112, 120, 0 },
    { 22902, 72, 40, 200, 0, 48, 64, 112, 120, 0 },
    { 22907, 88, 56, 224, 0, 48, 64, 112, 120, 216 },
    { 23003, 96, 56, 240, 8, 56, 72, 120, 128, 208 },
    { 23007, 96, 56, 240, 8, 56, 72, 120, 128, 208 },
    { 23102, 120, 144, 248, 8, 48, 56, 72, 80, 168 },
    { 23203, 120, 152, 248, 8, 48, 56, 72, 80, 168 },
    { 23207, 136, 152, 248, 8, 48, 56, 72, 80, 168 },
};
static const Release &newest = releases[sizeof releases / sizeof *releases - 1];

template <class T> __host__ __device__ T &field(const void *start, size_t offset)
{
    return *(T *)((char *)start + offset);
}

/* A struct of any release, and bytes behind it that are neither to be read nor to be written. */
struct alignas(8) Image {
    unsigned char bytes[320];

    explicit Image(size_t size = 0, uint32_t version = 0)
    {
        memset(bytes, UNTOUCHED, sizeof bytes);
        memset(bytes, 0, size);
        if (version >= 22900) {
            field<size_t>(bytes, 0) = size;
            field<uint32_t>(bytes, 8) = MAGIC;
            field<uint32_t>(bytes, 12) = version;
        }
    }

    bool ends_at(size_t size) const
    {
        return memcmp(bytes + size, Image().bytes, sizeof bytes - size) == 0;
    }
};

static Image create(Rank &self, const Release &release, bool multimem = false)
{
    Image wanted(release.requirement_bytes, release.version), device;
    const size_t head = release.version >= 22900 ? 16 : 0;
    field<bool>(&wanted, head + 16) = multimem;
    field<int>(&wanted, head + 24) = BARRIERS;
    field<int>(&wanted, head + 44) = 4; /* contexts: the default, which asks for no GIN */
    NCCL(ncclDevCommCreate(self.comm, &wanted, &device));
    EXPECT(device.ends_at(release.bytes), "too much was written for %u", release.version);
    EXPECT(!release.rank || (field<uint32_t>(&device, 0) == MAGIC &&
                             field<uint32_t>(&device, 4) == release.version),
           "the head of %u is wrong", release.version);
    return device;
}

__device__ char *flat_address(const void *start, size_t base_at, size_t stride_at, int peer)
{
    return field<char *>(start, base_at) +
           ((size_t)(peer * field<uint32_t>(start, stride_at)) << 32);
}

/* Each rank leaves a word with all of its team, in the window and in the last barrier. */
__global__ void greet(Image comm, Release release, ncclWindow_t window, bool hearing, int *verdict)
{
    const int rank = field<int>(&comm, release.rank), ranks = field<int>(&comm, release.rank + 4);
    const int place = field<int>(&comm, release.rank + 12);
    const int size = field<int>(&comm, release.rank + 16), first = rank - place;
    const void *resources = field<void *>(&comm, release.rank + 32);
    const size_t words_at = (size_t)field<uint32_t>(&comm, release.barrier) * 128 +
                            (3 * BARRIERS + (BARRIERS - 1) * size) * sizeof(uint32_t);
    CHECK(field<int>(&comm, release.barrier + 4) == BARRIERS);
    CHECK(field<int>(window, 16) == place && field<int>(window, 20) == rank);
    CHECK(field<uint32_t>(&comm, release.stride + 4) == field<uint32_t>(resources, 28));
    for (int peer = 0; peer < size; peer++) {
        const int owner = hearing ? place : peer, writer = hearing ? peer : place;
        const uint32_t word = release.version + first + writer;
        uint32_t *mine = (uint32_t *)flat_address(window, 8, 24, owner) + writer;
        uint32_t *its =
            (uint32_t *)(flat_address(&comm, release.flat_base, release.stride, owner) + words_at) +
            writer;
        if (hearing)
            CHECK(*mine == word && *its == word);
        else
            *mine = *its = word;
    }
    /* From 2.32.6 on, a table gives the place of a rank of the world. */
    for (int peer = 0; peer < ranks; peer++) {
        const bool near = peer >= first && peer < first + size;
        for (const void *one : { (const void *)window, resources })
            CHECK(field<int *>(one, 96)[peer] ==
                  (near ? (peer - first) * field<int>(one, 24) : INT32_MIN));
    }
}

CASE(every_release)
{
    const bool multimem = strcmp(self.argument, "multimem") == 0;
    const Window window = self.window(4096);
    for (const Release &release : releases) {
        const Image device = create(self, release, multimem);
        char *base = field<char *>(&device, release.multimem);
        void *wanted = nullptr;
        EXPECT(field<int>(&device, release.rank) == self.rank &&
                   field<int>(&device, release.rank + 4) == self.ranks &&
                   field<int>(&device, release.rank + 16) == ncclTeamLsa(self.comm).nRanks,
               "the ranks of %u are wrong", release.version);
        if (multimem)
            NCCL(ncclGetLsaMultimemDevicePointer(field<ncclWindow_t>(&device, release.rank + 32), 0,
                                                 &wanted));
        EXPECT(multimem ? base + field<uint32_t>(&device, release.stride + 4) * 4096ul == wanted
                        : !base,
               "the multimem base of %u is %p", release.version, base);
        for (bool hearing : { false, true }) {
            greet<<<1, 1, 0, self.stream>>>(device, release, window.handle, hearing, self.verdict);
            self.sync();
            self.meet();
        }
        NCCL(ncclDevCommDestroy(self.comm, (const ncclDevComm *)&device));
        EXPECT(ncclDevCommDestroy(self.comm, (const ncclDevComm *)&device) == ncclInvalidUsage,
               "that of %u was destroyed twice", release.version);
    }
}

/* PyTorch 2.11 frees memory that is still registered, and destroys its device communicator while
 * the process exits, after the communicator. */
CASE(as_pytorch_does_it)
{
    const Release &release = releases[0];
    const Image device = create(self, release);
    for (size_t bytes : { 4096, 9216, 4096 }) {
        const Window window = self.window(bytes);
        for (bool hearing : { false, true }) {
            greet<<<1, 1, 0, self.stream>>>(device, release, window.handle, hearing, self.verdict);
            self.sync();
            self.meet();
        }
        NCCL(ncclMemFree(window.start));
        self.windows.clear();
    }
    NCCL(ncclCommFinalize(self.comm));
    NCCL(ncclCommDestroy(self.comm));
    EXPECT(ncclDevCommDestroy(self.comm, (const ncclDevComm *)&device) == ncclInvalidArgument, "%s",
           ncclGetLastError(NULL));
    self.comm = nullptr;
}

__global__ void await_abort(const volatile uint32_t *flag)
{
    while (!*flag)
        __nanosleep(1000);
}

CASE(abort_flags)
{
    const uint32_t *flag = field<uint32_t *>(create(self, newest).bytes, newest.abort);
    for (const Release &release : releases)
        if (release.abort)
            EXPECT(field<uint32_t *>(create(self, release).bytes, release.abort) == flag,
                   "%u has another flag", release.version);
    await_abort<<<1, 1, 0, self.stream>>>(flag);
    self.meet();
    EXPECT(cudaStreamQuery(self.stream) == cudaErrorNotReady, "the flag was set from the start");
    NCCL(ncclCommAbort(self.comm));
    self.comm = nullptr;
    CUDA(cudaStreamSynchronize(self.stream));
}

static void expect_refusal(Rank &self, const Image &wanted, ncclResult_t code, const char *words)
{
    Image device;
    const ncclResult_t result = ncclDevCommCreate(self.comm, &wanted, &device);
    const char *said = ncclGetLastError(NULL);
    EXPECT(result == code && strstr(said, words) && device.ends_at(0), "%d, for %s: %s", result,
           words, said);
    EXPECT(code != ncclInvalidUsage || strstr(said, "recompile against Weft's headers"), "%s",
           said);
}

CASE(beyond_weft)
{
    const struct {
        size_t at;
        const char *words;
    } wishes[] = {
        { 36, "GIN" }, { 44, "GIN" }, { 56, "GIN" },  { 64, "GIN" },  { 68, "GIN" },
        { 72, "GIN" }, { 88, "GIN" }, { 108, "CFT" }, { 112, "CFT" }, { 104, "useRuntimeVersion" },
    };
    for (const auto &wish : wishes) {
        Image wanted(newest.requirement_bytes, newest.version);
        field<char>(&wanted, wish.at) = 1;
        expect_refusal(self, wanted, ncclInvalidUsage, wish.words);
    }
    expect_refusal(self, Image(136, 23208), ncclInvalidUsage, "NCCL 2.32.8,");
    expect_refusal(self, Image(200, 30100), ncclInvalidUsage, "NCCL 3.1.0,");
    expect_refusal(self, Image(64, 22902), ncclInvalidArgument, "size 64");
}

static Image query(Rank &self, size_t size, uint32_t version)
{
    Image got(size, version);
    memset(got.bytes + 16, UNTOUCHED, size - 16);
    NCCL(ncclCommQueryProperties(self.comm, (ncclCommProperties_t *)&got));
    EXPECT(got.ends_at(size) && memcmp(&got, Image(size, version).bytes, 16) == 0,
           "too much was written for %u", version);
    return got;
}

/* The argument has a letter for each that must be offered: the device API, multimem, host puts. */
CASE(properties)
{
    const bool device = strchr(self.argument, 'd'), multimem = strchr(self.argument, 'm');
    ncclCommProperties_t ours = NCCL_COMM_PROPERTIES_INITIALIZER;
    int gpu;
    CUDA(cudaGetDevice(&gpu));
    NCCL(ncclCommQueryProperties(self.comm, &ours));
    EXPECT(ours.rank == self.rank && ours.nRanks == self.ranks && ours.cudaDev == gpu &&
               ours.nLsaTeams == ncclTeamRail(self.comm).nRanks,
           "rank %d of %d, in %d teams", ours.rank, ours.nRanks, ours.nLsaTeams);
    EXPECT(ours.deviceApiSupport == device && ours.multimemSupport == multimem &&
               ours.hostRmaSupport == (strchr(self.argument, 'h') != nullptr),
           "it has %d, %d and %d", ours.deviceApiSupport, ours.multimemSupport,
           ours.hostRmaSupport);
    EXPECT(ours.ginType == (device ? 2 : 0) && ours.railedGinType == ours.ginType, "GIN is %d",
           ours.ginType);
    for (const Release &release : releases) {
        if (!release.property_bytes)
            continue;
        Image wanted(release.property_bytes, release.version);
        const Image got = query(self, release.property_bytes, release.version);
        memcpy(wanted.bytes + 16, &ours.rank, 18);
        if (release.property_bytes > 40)
            memcpy(wanted.bytes + 40, &ours.nLsaTeams, 5);
        if (release.property_bytes > 56) {
            EXPECT(field<uint64_t>(&wanted, 56) = field<uint64_t>(&got, 56), "it has no id");
            field<size_t>(&wanted, 136) = sizeof(ncclDevComm);
        }
        EXPECT(memcmp(&got, &wanted, sizeof got) == 0, "those of %u are wrong", release.version);
    }
    const Image later = query(self, 200, 23300);
    EXPECT(field<int>(&later, 16) == self.rank && field<uint64_t>(&later, 32) == 0,
           "an unknown release is offered the device API");

    ncclDevComm made;
    const ncclDevCommRequirements nothing = NCCL_DEV_COMM_REQUIREMENTS_INITIALIZER;
    EXPECT((ncclDevCommCreate(self.comm, &nothing, (void *)&made) == ncclSuccess) == device,
           "the answer was untrue");
    if (device)
        self.devices.push_back(made);
    ours.magic = 0;
    EXPECT(ncclCommQueryProperties(self.comm, &ours) == ncclInvalidArgument &&
               ncclCommQueryProperties(self.comm, nullptr) == ncclInvalidArgument,
           "bad arguments were taken");
}
