"""The functions of NCCL 2.32, by a release that has them."""

SINCE = {
    "2.28": """GetVersion GetUniqueId GetErrorString GetLastError ResetDebugInit MemAlloc MemFree
        GroupStart GroupEnd GroupSimulateEnd RedOpCreatePreMulSum RedOpDestroy
        CommInitRank CommInitRankConfig CommInitRankScalable CommInitAll CommSplit CommShrink
        CommRevoke CommFinalize CommDestroy CommAbort CommGetAsyncError CommCount CommCuDevice
        CommUserRank CommRegister CommDeregister CommWindowRegister CommWindowDeregister
        AllReduce Reduce Broadcast Bcast AllGather ReduceScatter AlltoAll Gather Scatter Send Recv
        DevCommCreate DevCommDestroy TeamWorld TeamLsa TeamRail TeamRankToWorld TeamRankToLsa
        LsaBarrierCreateRequirement GinBarrierCreateRequirement LLA2ACreateRequirement
        LLA2ACalcSlots""",
    "2.29": """CommGrow CommGetUniqueId CommQueryProperties PutSignal Signal WaitSignal
        WinGetUserPtr GetLsaDevicePointer GetPeerDevicePointer GetMultimemDevicePointer
        GetLsaMultimemDevicePointer CommSuspend CommResume CommMemStats""",
    "2.30": """ParamBind ParamGet ParamGetStr ParamGetI8 ParamGetI16 ParamGetI32 ParamGetI64
        ParamGetU8 ParamGetU16 ParamGetU32 ParamGetU64 ParamGetParameter ParamGetAllParameterKeys
        ParamDumpAll GinOutboxCreateRequirement GinInboxA2ACreateRequirement""",
    "2.32": """AllReduceConfig ReduceConfig BroadcastConfig AllGatherConfig ReduceScatterConfig
        AlltoAllConfig GatherConfig ScatterConfig SetEncryption TeamCft TeamCftMultimem
        GetCftDeviceLeInfo GetPeerDeviceLeInfo GetMultimemDeviceLeInfo""",
}
FUNCTIONS = {f"nccl{name}" for names in SINCE.values() for name in names.split()}
