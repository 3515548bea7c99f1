//! How the operator is shipped, installed by delivery tools, removed and restored.

mod argo_cd;
mod chart;
mod flux;
mod host_network;
mod kstatus;
mod lost_state;
mod release;
