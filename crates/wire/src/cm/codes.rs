//! The codes in CM messages.

codes! {
    /// Why a connection was rejected.
    RejectReason(u16) {
        NoQueuePair = 1 "it has no queue pair to spare",
        NoEndToEndContext = 2 "it has no end-to-end context to spare",
        NoResources = 3 "it lacks the resources",
        Timeout = 4 "it gave up waiting",
        Unsupported = 5 "it does not support the request",
        InvalidCommunicationId = 6 "it does not know the communication ID",
        InvalidCommunicationInstance = 7 "the communication instance is invalid",
        InvalidServiceId = 8 "nothing listens there",
        InvalidTransport = 9 "it does not offer this transport",
        StaleConnection = 10 "it still has a connection from this queue pair",
        NoReliableDatagramChannel = 11 "the reliable datagram channel does not exist",
        InvalidGid = 12 "it refuses the path's GID",
        InvalidLid = 13 "it refuses the path's LID",
        InvalidSl = 14 "it refuses the path's service level",
        InvalidTrafficClass = 15 "it refuses the path's traffic class",
        InvalidHopLimit = 16 "it refuses the path's hop limit",
        InvalidRate = 17 "it refuses the path's packet rate",
        InvalidAlternateGid = 18 "it refuses the alternate path's GID",
        InvalidAlternateLid = 19 "it refuses the alternate path's LID",
        InvalidAlternateSl = 20 "it refuses the alternate path's service level",
        InvalidAlternateTrafficClass = 21 "it refuses the alternate path's traffic class",
        InvalidAlternateHopLimit = 22 "it refuses the alternate path's hop limit",
        InvalidAlternateRate = 23 "it refuses the alternate path's packet rate",
        PortAndManagerRedirect = 24 "the service and its manager are at another port",
        PortRedirect = 25 "the service is at another port",
        InvalidMtu = 26 "it refuses the path's MTU",
        TooFewResponderResources = 27 "too few responder resources were offered",
        Consumer = 28 "the program that listens there declined",
        InvalidRnrRetry = 29 "it refuses the RNR retry count",
        DuplicateCommunicationId = 30 "the communication ID is in use",
        InvalidClassVersion = 31 "it does not speak this version of the protocol",
        InvalidFlowLabel = 32 "it refuses the path's flow label",
        InvalidAlternateFlowLabel = 33 "it refuses the alternate path's flow label",
        VendorOption = 35 "it does not support the vendor's option",
    }
}

codes! {
    /// Which message is acknowledged or rejected.
    Message(u8) {
        Request = 0 "REQ",
        Reply = 1 "REP",
        Other = 2 "other",
    }
}

codes! {
    /// The kind of connection that is asked for. XRC is RC with an extended type of 1.
    Transport(u8) {
        ReliableConnected = 0 "RC",
        UnreliableConnected = 1 "UC",
        ReliableDatagram = 2 "RD",
    }
}

codes! {
    /// The outcome of resolving a service ID to a datagram queue pair.
    ResolutionStatus(u8) {
        Success = 0 "success",
        Unsupported = 1 "nothing listens there",
        Rejected = 2 "rejected",
        NoQueuePair = 3 "no queue pair to spare",
        Redirect = 4 "redirected",
        UnsupportedVersion = 5 "unsupported version",
    }
}

codes! {
    /// The outcome of loading an alternate path.
    AlternatePathStatus(u8) {
        Success = 0 "success",
        InvalidCommunicationId = 1 "invalid communication ID",
        Unsupported = 2 "unsupported",
        Rejected = 3 "rejected",
        Redirect = 4 "redirected",
        IsCurrent = 5 "it is the current path",
        InvalidQueuePair = 6 "invalid queue pair",
        InvalidLid = 7 "invalid LID",
        InvalidGid = 8 "invalid GID",
        InvalidFlowLabel = 9 "invalid flow label",
        InvalidTrafficClass = 10 "invalid traffic class",
        InvalidHopLimit = 11 "invalid hop limit",
        InvalidRate = 12 "invalid packet rate",
        InvalidSl = 13 "invalid service level",
    }
}
