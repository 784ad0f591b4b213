//! Go templates, with the helpers of consul-template.
