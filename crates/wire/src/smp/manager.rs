//! The subnet manager's own attribute.

use crate::{Guid, Key};

codes! {
    /// A subnet manager's role.
    SmState(u8) {
        NotActive = 0 "not-active",
        Discovering = 1 "discovering",
        Standby = 2 "standby",
        Master = 3 "master",
    }
}

record! {
    /// SMInfo: answered by the subnet manager behind a port that has `IsSM` set.
    SmInfo[21] = 0x0020 {
        guid: Guid = 0:64 "SmInfoGuid";
        sm_key: Key = 64:64 "SmInfoKey";
        activity: u32 = 128:32 "SmActivity";
        priority: u8 = 160:4 "SmPriority";
        state: SmState = 164:4 "SmState";
    }
}
