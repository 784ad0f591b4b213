// The fields of the HTTP API that the UI reads. `crates/api/src/wire` defines them.

declare namespace Api {
  type ByName<T> = Record<string, T>;
  /** RFC 3339, or nanoseconds since 1970. */
  type Time = string | number | null;

  interface Named {
    Name: string;
  }
  interface Token {
    Name: string;
    Type: string;
    AccessorID: string;
    Policies: string[] | null;
    Roles: Named[] | null;
    ExpirationTime: Time;
  }

  interface Amounts {
    CPU: number;
    MemoryMB: number;
    DiskMB: number;
  }
  interface Concern {
    Severity: "critical" | "warning" | "notice";
    Cause: string;
    Kind: string;
    ID: string;
    Namespace: string;
    Name: string;
    JobID: string;
    VolumeType: string;
    Why: string;
    Count: number;
    AllocID: string;
    Since: Time;
  }
  interface Totals {
    Nodes: ByName<number> | null;
    Jobs: ByName<number>;
    Allocations: ByName<number>;
    Volumes: number;
    PendingReleases: number;
    Capacity: Amounts | null;
    Allocated: Amounts | null;
  }
  interface Attention {
    Items: Concern[];
    Counts: { Critical: number; Warning: number; Notice: number };
    Totals: Totals;
  }

  interface GroupSummary {
    Queued: number;
    Starting: number;
    Running: number;
    Complete: number;
    Failed: number;
    Lost: number;
    Unknown: number;
  }
  interface JobSummary {
    Summary: ByName<GroupSummary> | null;
  }
  interface JobBasics {
    ID: string;
    Namespace: string;
    Type: string;
    Status: string;
    Stop: boolean;
    Priority: number;
    SubmitTime: Time;
  }
  interface JobStub extends JobBasics {
    JobSummary: JobSummary;
    Periodic: boolean;
    ParameterizedJob: boolean;
  }
  interface Task {
    Name: string;
    Driver: string;
    Resources: { CPU: number; MemoryMB: number };
  }
  interface Group {
    Name: string;
    Count: number;
    Tasks: Task[];
    Volumes: ByName<{ Type: string; Source: string }> | null;
  }
  interface Job extends JobBasics {
    Version: number;
    JobModifyIndex: number;
    Stable: boolean;
    NodePool: string;
    Datacenters: string[] | null;
    TaskGroups: Group[];
    VersionTag: Named | null;
    UI: { Description: string } | null;
  }
  interface Versions {
    Versions: Job[];
    Diffs: Diff[] | null;
  }
  interface Submission {
    Source: string;
    Variables: string;
    VariableFlags: ByName<string> | null;
  }
  type Change = "None" | "Added" | "Deleted" | "Edited";
  interface FieldDiff {
    Type: Change;
    Name: string;
    Old: string;
    New: string;
    Annotations?: string[] | null;
  }
  interface Diff {
    Type: Change;
    Name?: string;
    ID?: string;
    Fields: FieldDiff[] | null;
    Objects: Diff[] | null;
    TaskGroups?: Diff[] | null;
    Tasks?: Diff[] | null;
    Annotations?: string[] | null;
  }
  interface Placement {
    NodesEvaluated: number;
    ConstraintFiltered: ByName<number> | null;
    DimensionExhausted: ByName<number> | null;
    CoalescedFailures: number;
  }
  interface Plan {
    JobModifyIndex: number;
    Diff: Diff | null;
    Annotations: { DesiredTGUpdates: ByName<ByName<number>> | null };
    FailedTGAllocs: ByName<Placement> | null;
    Warnings: string;
  }
  interface Why {
    Reasons: string[] | null;
    FailedTGAllocs: ByName<Placement> | null;
  }

  interface Rollout {
    Promoted: boolean;
    AutoRevert: boolean;
    DesiredCanaries: number;
    DesiredTotal: number;
    PlacedAllocs: number;
    HealthyAllocs: number;
    UnhealthyAllocs: number;
  }
  interface Deployment {
    ID: string;
    Namespace: string;
    JobID: string;
    JobVersion: number;
    Status: string;
    StatusDescription: string;
    TaskGroups: ByName<Rollout>;
    CreateIndex: number;
    CreateTime: Time;
  }

  interface TaskEvent {
    Type: string;
    Time: number;
    DisplayMessage: string;
    FailsTask: boolean;
    ExitCode: number;
  }
  interface TaskState {
    State: string;
    Failed: boolean;
    Restarts: number;
    StartedAt: Time;
    Events: TaskEvent[] | null;
  }
  interface AllocBasics {
    ID: string;
    Name: string;
    Namespace: string;
    JobID: string;
    TaskGroup: string;
    NodeID: string;
    NodeName: string;
    ClientStatus: string;
    DesiredStatus: string;
    DesiredDescription: string;
    TaskStates: ByName<TaskState> | null;
    DeploymentStatus: { Healthy: boolean | null; Canary: boolean } | null;
    CreateTime: number;
    ModifyTime: Time;
  }
  interface AllocStub extends AllocBasics {
    JobVersion: number;
  }
  interface Port {
    Label: string;
    Value: number;
    HostIP: string;
  }
  interface Grant {
    Cpu: { CpuShares: number };
    Memory: { MemoryMB: number };
  }
  interface Alloc extends AllocBasics {
    Job: Job;
    PreviousAllocation: string;
    NextAllocation: string;
    AllocatedResources: { Tasks: ByName<Grant>; Shared: { Ports: Port[] | null } };
  }
  interface Link {
    Kind: string;
    Task: string;
    Name: string;
    Detail: string;
    State: "held" | "acquiring" | "releasing" | "absent";
    Wait: string;
    Stuck: boolean;
  }
  interface Chain {
    Standing: string;
    NodeError: string;
    Reasons: string[];
    Links: Link[];
  }
  interface Stats {
    ResourceUsage: {
      CpuStats: { TotalTicks: number };
      MemoryStats: { RSS: number; Usage: number };
    };
  }
  interface File {
    Name: string;
    IsDir: boolean;
    Size: number;
    FileMode: string;
    ModTime: Time;
  }
  interface Frame {
    Data?: string;
    File?: string;
    Offset?: number;
  }

  interface NodeResources {
    Cpu: { CpuShares: number };
    Memory: { MemoryMB: number };
    Disk: { DiskMB: number };
  }
  interface NodeBasics {
    ID: string;
    Name: string;
    Datacenter: string;
    NodePool: string;
    NodeClass: string;
    Status: string;
    StatusDescription: string;
    Drain: boolean;
    SchedulingEligibility: string;
    NodeResources: NodeResources;
    ReservedResources: NodeResources;
  }
  interface NodeStub extends NodeBasics {
    Address: string;
    Allocated?: Amounts;
    Allocations?: number;
  }
  interface Node extends NodeBasics {
    HTTPAddr: string;
    Attributes: ByName<string>;
    Meta: ByName<string> | null;
    Drivers: ByName<{ Detected: boolean; Healthy: boolean; HealthDescription: string }>;
    Events: { Message: string; Subsystem: string; Timestamp: Time }[] | null;
  }
  interface Holding {
    Kind: string;
    Name: string;
    AllocID: string;
    Task: string;
    Standing: string;
    Leaked: boolean;
  }
  interface Finding {
    Kind: string;
    AllocID: string;
    JobID: string;
    Name: string;
    Detail: string;
  }
  interface Findings {
    Total: number;
    Entries: Finding[];
  }
  interface Start {
    StartedAt: Time;
    SettledAt: Time;
    Rebooted: boolean;
    LedgerLost: boolean;
    Summary: string;
    Troubles: string[];
    Adopted: Findings;
    Released: Findings;
    Ended: Findings;
    Waiting: Findings;
  }

  interface Pool {
    NodeID: string;
    NodeName: string;
    PluginID: string;
    Profile: string;
    FreeBytes: number;
    ReservedBytes: number;
    UsedBytes: number;
    TotalBytes: number;
    Trouble: string;
  }
  interface Claim {
    AllocID: string;
    JobID: string;
    Name: string;
    NodeID: string;
    NodeName: string;
    Mode: string;
    Phase: string;
    WaitingFor: string;
  }
  interface Attachment {
    NodeID: string;
    NodeName: string;
    Stage: string;
    WaitingFor: string;
  }
  interface Operation {
    ID: string;
    Kind: string;
    Namespace: string;
    VolumeID: string;
    Profile: string;
    PluginID: string;
    NodeID: string;
    NodeName: string;
    Status: string;
    StatusDescription: string;
    ModifyTime: Time;
  }
  interface Release {
    VolumeID: string;
    VolumeType: string;
    Namespace: string;
    AllocID: string;
    JobID: string;
    NodeID: string;
    NodeName: string;
    Step: string;
    WaitingFor: string;
    Stuck: boolean;
  }
  interface VolumeStub {
    ID: string;
    Name: string;
    Namespace: string;
    PluginID: string;
    State: string;
    Profile?: string;
    Capacity?: number;
    CapacityBytes?: number;
    Claims?: Claim[] | null;
    CreateTime: Time;
  }
  interface Volume extends VolumeStub {
    ExternalID?: string;
    HostPath?: string;
    Owner?: { JobID: string; TaskGroup: string; Index: number } | null;
    RequestedCapabilities: { AccessMode: string; AttachmentMode: string }[] | null;
    Attachments?: Attachment[] | null;
    Operations: Operation[] | null;
  }
}
