//! ACL policies, roles and tokens.

use serde_json::Value;

use super::Time;

wire_types! {
    AclBootstrapRequest {
        "BootstrapSecret" secret: String,
    }

    AclPolicy {
        "Name" name: String,
        "Description" description: String,
        /// A list leaves it out.
        #[if_empty(Absent)]
        "Rules" rules: Option<String>,
        "JobACL" job_acl: Option<JobAcl>,
        "CreateIndex" create_index: u64,
        "ModifyIndex" modify_index: u64,
    }

    /// The tasks that a policy is attached to. An empty field stands for all.
    JobAcl {
        "Namespace" namespace: String,
        "JobID" job_id: String,
        "Group" group: String,
        "Task" task: String,
    }

    AclRole {
        "ID" id: String,
        "Name" name: String,
        "Description" description: String,
        "Policies" policies: Vec<AclPolicyLink>,
        "CreateIndex" create_index: u64,
        "ModifyIndex" modify_index: u64,
    }

    AclPolicyLink {
        "Name" name: String,
    }

    AclToken {
        "AccessorID" accessor_id: String,
        /// Empty unless the token is new, or is the request's own. A list leaves it out.
        #[if_empty(Absent)]
        "SecretID" secret_id: Option<String>,
        "Name" name: String,
        "Type" r#type: String,
        "Policies" policies: Option<Vec<String>>,
        "Roles" roles: Option<Vec<AclRoleLink>>,
        "Global" global: bool,
        "CreateTime" create_time: Time,
        "ExpirationTime" expiration_time: Time,
        /// Text such as `1h`, or nanoseconds.
        "ExpirationTTL" expiration_ttl: Value,
        "CreateIndex" create_index: u64,
        "ModifyIndex" modify_index: u64,
    }

    /// In a request, either field is enough.
    AclRoleLink {
        "ID" id: String,
        "Name" name: String,
    }

    /// A JSON Web Key Set.
    PublicKeys {
        "keys" keys: Vec<std::collections::BTreeMap<String, String>>,
    }
}
