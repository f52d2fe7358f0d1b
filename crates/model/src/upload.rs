/// Where the aggregation of an application's logs stands, on one node or on all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UploadStatus {
    Disabled,
    NotStarted,
    Running,
    RunningWithFailure,
    Succeeded,
    Failed,
    TimedOut,
}

impl UploadStatus {
    pub fn name(self) -> &'static str {
        match self {
            Self::Disabled => "DISABLED",
            Self::NotStarted => "NOT_START",
            Self::Running => "RUNNING",
            Self::RunningWithFailure => "RUNNING_WITH_FAILURE",
            Self::Succeeded => "SUCCEEDED",
            Self::Failed => "FAILED",
            Self::TimedOut => "TIME_OUT",
        }
    }
}
