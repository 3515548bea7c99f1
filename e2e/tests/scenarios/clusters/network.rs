//! How the operator is reached, and how it and the commands reach the apiserver.

use std::{
    fs,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, TcpListener, TcpStream},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use holdfast_e2e::{Cluster, Port, Tunnel, eventually, skip};
use serde_json::{Value, json};

use crate::support::*;

#[tokio::test]
async fn proxies_are_chosen_as_kubectl_chooses_them() {
    let cluster = Site::with_nodes(1).await;
    let tunnel = Tunnel::to(cluster.apiserver_port()).await;
    let direct: Value =
        serde_json::from_str(&fs::read_to_string(cluster.kubeconfig()).unwrap()).unwrap();
    let server = json!({"server": "https://api.holdfast.invalid:6443", "tls-server-name": "kubernetes.default.svc"});
    let mut remote = direct.clone();
    for (field, value) in server.as_object().unwrap() {
        remote["clusters"][0]["cluster"][field] = value.clone();
    }
    let (address, url) = (tunnel.port.to_string(), format!("http://{}", tunnel.port));
    let stated = with(remote.clone(), "/clusters/0/cluster/proxy-url", json!(url));

    for (kubeconfig, proxy, no_proxy, works, is_proxied) in [
        (&direct, &url, "", true, false),
        (&remote, &url, "other.invalid", true, true),
        (&remote, &address, "holdfast.invalid:443", true, true),
        (&remote, &url, "holdfast.invalid", false, false),
        (&remote, &url, "api.holdfast.invalid:6443", false, false),
        (&stated, &String::new(), "*", true, true),
    ] {
        let file = cluster.write_file("proxied", kubeconfig.to_string());
        for command in [
            cluster.holdfast(&["status"]),
            cluster
                .program("kubectl")
                .await
                .args(["get", "--raw=/version"]),
        ] {
            let command = command.env("KUBECONFIG", &file).env("HTTPS_PROXY", proxy);
            let output = command.env("NO_PROXY", no_proxy).output().await;
            let outcome = (output.code == Some(0), !tunnel.take_requests().is_empty());
            assert_eq!(
                outcome,
                (works, is_proxied),
                "{proxy} but for {no_proxy}: {output:?}"
            );
        }
    }

    let command = cluster.holdfast(&["status"]).env(
        "KUBECONFIG",
        cluster.write_file("proxied", remote.to_string()),
    );
    command
        .env("HTTPS_PROXY", format!("http://u:p%40x@{address}"))
        .success()
        .await;
    let login = BASE64_STANDARD.encode("u:p@x");
    assert_says(&tunnel.take_requests()[0], &[&login]);
}

#[tokio::test]
async fn a_port_with_no_host_is_served_over_ipv4_and_ipv6() {
    if TcpListener::bind((Ipv6Addr::LOCALHOST, 0)).is_err() {
        return skip("there is no IPv6").unwrap_or(());
    }
    let (cluster, port) = (Cluster::builder().nodes(1).start().await, Port::reserve());
    let listen = format!("--listen=:{}", port.number());
    let operator = cluster.spawn("operator-0", cluster.holdfast(&["run", &listen]));
    for address in [
        IpAddr::from(Ipv4Addr::LOCALHOST),
        Ipv6Addr::LOCALHOST.into(),
    ] {
        eventually(&format!("it to listen on {address}"), async || {
            operator.assert_running();
            TcpStream::connect((address, port.number())).map_err(|it| it.to_string())
        })
        .await;
    }
}
