//! A chart from its install to its uninstall, and from Helm's hands to Holdfast's.

use holdfast_e2e::{Behaviour, documents};

use super::*;

async fn secret(cluster: &Cluster, name: &str) -> Value {
    cluster.get("Secret", &format!("{name}/{name}")).await["data"].take()
}

#[tokio::test]
async fn p7_a_chart_is_rendered_once_for_its_values_and_each_hook_runs_once() {
    let mut site = Site::start_with(|it| with_the_chart(it).lease_duration("3s")).await;
    let mark = site.mark().await;
    ask_for(&site, bundled_chart(json!({}))).await;
    site.ready().await;
    assert_eq!(hooks_run(&site, mark, "sample").await, ALL_HOOKS);
    let order = created(&site, mark, "operator-", "sample").await.join(" ");
    assert_says(
        &order,
        &[
            "gadgets.chart.holdfast.invalid serviceaccounts/sample-hooks jobs/sample-pre ",
            "daemonsets/sample jobs/sample-post",
        ],
    );
    site.wait_gone("Job", "sample/sample-pre").await;
    let extra = site.get("ConfigMap", "sample/sample-extra").await;
    assert_eq!(
        extra["data"]["kubernetes"],
        site.client().apiserver_version().await.unwrap().git_version
    );

    // A field that only an install renders is its controller's, and a hook's object is not repaired.
    site.patch(
        "Gadget",
        "sample/sample",
        json!({"spec": {"mode": "Running"}}),
    )
    .await;
    site.delete("Job", "sample/sample-post").await;
    let (first, mark) = (secret(&site, "sample").await, site.mark().await);
    site.operator.kill();
    site.operator = with_the_chart(site.operator())
        .env("PATH", "")
        .start()
        .await;
    site.delete("Secret", "sample/sample").await;
    site.wait_for("Secret", "sample/sample", "to be repaired", |it| {
        it["data"] == first
    })
    .await;
    let labels = json!({"kind": "ConfigMap", "metadata": {"labels": {"site": "a"}}});
    site.set_spec(
        json!({"patches": [{"target": {"kind": "ConfigMap"}, "patch": labels.to_string()}]}),
    )
    .await;
    site.ready().await;
    assert_eq!(
        (
            secret(&site, "sample").await,
            hooks_run(&site, mark, "sample").await
        ),
        (first, ALL_HOOKS.map(Into::into).into())
    );
    assert_eq!(
        site.get("Gadget", "sample/sample").await["spec"]["mode"],
        "Running"
    );

    let mark = site.mark().await;
    site.apply(&object(
        "chart.holdfast.invalid/v1",
        "Gadget",
        "users",
        json!({"metadata": {"namespace": "default"}}),
    ))
    .await;
    site.delete("Installation", "sample").await;
    site.says(
        "Stalled",
        &["delete hooks may destroy Gadget default/users"],
    )
    .await;
    assert_prints(&holdfast(&site, "retry sample").await, 0, "");
    site.wait_gone("Installation", "sample").await;
    assert_eq!(hooks_run(&site, mark, "sample").await, ALL_HOOKS);
    assert!(site.list("Job", "").await.is_empty() && site.exists("Gadget", "default/users").await);
}

#[tokio::test]
async fn values_are_rolled_out_and_a_bad_chart_changes_nothing() {
    let site = Site::start_with(with_the_chart).await;
    cases!(site;
        values_come_in_order_and_an_edit_is_seen,
        a_failed_hook_fails_the_release,
        leaving_helm_restarts_and_rotates_nothing,
        an_error_quotes_no_secret,
        a_secret_value_in_another_object_is_never_printed,
        an_uninstall_ends_though_the_hooks_namespace_is_gone,
        a_text_keeps_its_last_newline,
        a_template_may_have_a_crd_and_its_object,
        a_render_that_outgrows_its_memory_is_stopped,
        a_chart_reads_with_the_rights_of_the_account,
    );
    assert!(!site.operator.log().contains("HUNTER2"));
}

/// The CRD is one Installation's alone.
async fn ask(case: &Case<'_>, source: Value) {
    let mut installation = of_source(&case.name, source);
    installation["spec"]["exclude"] = json!([{"kind": "CustomResourceDefinition|Gadget"}]);
    case.apply(&installation).await;
}

async fn give_values(case: &Case<'_>, kind: &str, text: &str) -> Value {
    let field = if kind == "Secret" {
        "stringData"
    } else {
        "data"
    };
    case.apply(&object(
        "v1",
        kind,
        &case.name,
        json!({"metadata": {"namespace": "default"}, field: {"values.yaml": text}}),
    ))
    .await;
    json!({if kind == "Secret" { "secret" } else { "configMap" }: {"namespace": "default", "name": case.name}})
}

async fn values_come_in_order_and_an_edit_is_seen(case: Case<'_>) {
    let from = [
        give_values(&case, "ConfigMap", "greeting: first\ntag: no").await,
        give_values(&case, "Secret", "\u{feff}greeting: second\r\n").await,
    ];
    ask(
        &case,
        with(
            bundled_chart(json!({"tag": "v1"})),
            "/helm/valuesFrom",
            json!(from),
        ),
    )
    .await;
    case.ready().await;
    case.wait_field("ConfigMap", &case.name, "/data/greeting", json!("second"))
        .await;
    let before = secret(&case, &case.name).await;
    give_values(&case, "Secret", "greeting: third").await;
    case.wait_field("ConfigMap", &case.name, "/data/greeting", json!("third"))
        .await;
    case.ready().await;
    assert_eq!(
        secret(&case, &case.name).await["lookedUp"],
        before["lookedUp"]
    );
    assert_prints(
        &holdfast(&case, &format!("history {}", case.name)).await,
        0,
        "CHART\n1 Superseded ...sample-1.0.0",
    );

    let before = secret(&case, &case.name).await;
    case.annotate("holdfast.dev/retry", "again").await;
    let is_new = |it: &Value| it["data"]["random"] != before["random"];
    case.wait_for(
        "Secret",
        &case.key(&case.name),
        "to be rendered again",
        is_new,
    )
    .await;
}

async fn a_failed_hook_fails_the_release(case: Case<'_>) {
    case.simulated()
        .set_image("holdfast.invalid/chart-hook:bad", Behaviour::Crashes);
    ask(&case, bundled_chart(json!({}))).await;
    case.ready().await;
    let mark = case.mark().await;
    ask(
        &case,
        bundled_chart(json!({"hookTag": "bad", "greeting": "never"})),
    )
    .await;
    assert_says(
        &case.reason("RolledBack").await,
        &["pre-upgrade hook", "has failed"],
    );
    case.wait_gone("Job", &case.key(&format!("{}-pre", case.name)))
        .await;
    assert!(
        case.writes(mark)
            .await
            .iter()
            .all(|it| ["jobs", "serviceaccounts"].contains(&&*it.resource))
    );
}

async fn leaving_helm_restarts_and_rotates_nothing(case: Case<'_>) {
    let (name, chart) = (case.name.as_str(), path("e2e/chart"));
    let install = [
        "install",
        name,
        &chart,
        "--namespace",
        name,
        "--create-namespace",
        "--set=greeting=from helm,unused=null",
        "--wait=legacy",
    ];
    case.program("helm").await.args(install).success().await;
    let pods = format!("release={name}");
    let (before, mark) = (
        (secret(&case, name).await, case.pod_uids(&pods).await),
        case.mark().await,
    );

    let adopt = case.holdfast(&[
        "adopt",
        "helm",
        name,
        "-n",
        name,
        "--repository=https://charts.holdfast.invalid",
    ]);
    let printed = documents(&adopt.success().await);
    let [values, mut installation] = <[Value; 2]>::try_from(printed).unwrap();
    let helm = installation.pointer_mut("/spec/sources/0/helm").unwrap();
    assert_eq!([&helm["chart"], &helm["version"]], ["sample", "1.0.0"]);
    *helm = json!({"bundle": {"name": "chart"}, "valuesFrom": helm["valuesFrom"], "releaseName": helm["releaseName"]});
    // Client-side, which drops the nulls of an object.
    let apply = case.program("kubectl").await.args(["apply", "-f-"]);
    apply.stdin(yaml(&[values, installation])).success().await;
    case.ready().await;
    assert_eq!(
        (secret(&case, name).await, case.pod_uids(&pods).await),
        before
    );
    assert!(hooks_run(&case, mark, name).await.is_empty());
}

async fn an_error_quotes_no_secret(case: Case<'_>) {
    let with_a_null = of_source(&case.name, bundled_chart(json!({"greeting": null})));
    let plan = case
        .holdfast(&["plan", "-f-", "--bundle-dir", &path("e2e")])
        .stdin(with_a_null.to_string());
    assert_prints(&plan.output().await, 3, "client-side `kubectl apply` drops");
    ask(&case, bundled_chart(json!({"greeting": null}))).await;
    case.says(
        "Stalled",
        &["sample/templates/add-on.yaml:", "a greeting is needed"],
    )
    .await;
    let from = give_values(&case, "Secret", "greeting: HUNTER2").await;
    ask(
        &case,
        with(bundled_chart(json!({})), "/helm/valuesFrom", json!([from])),
    )
    .await;
    case.says("Stalled", &["schema", "/greeting"]).await;
    assert!(!case.status().await.to_string().contains("HUNTER2"));
}

async fn a_render_that_outgrows_its_memory_is_stopped(case: Case<'_>) {
    ask(
        &case,
        one_template(
            &case,
            "{{ range until 100000 }}{{ repeat 100000 \"x\" }}{{ end }}",
        )
        .await,
    )
    .await;
    case.says("Stalled", &["render was stopped", "256 MiB"])
        .await;
}

async fn a_chart_reads_with_the_rights_of_the_account(case: Case<'_>) {
    let source = one_template(&case, r#"{{ lookup "v1" "Secret" "kube-system" "" }}"#).await;
    let account = format!("system:serviceaccount:default:{}", case.name);
    case.grant(
        &account,
        json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get"]}]),
    )
    .await;
    let installation = with(
        of_source(&case.name, source),
        "/spec/serviceAccount",
        json!({"namespace": "default", "name": case.name}),
    );
    case.apply(&installation).await;
    case.says(
        "Stalled",
        &["one/templates/all.yaml:1", &account, "cannot list"],
    )
    .await;
}

async fn a_text_keeps_its_last_newline(case: Case<'_>) {
    let template =
        "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: text}\ndata:\n  text: |\n    line";
    ask(&case, one_template(&case, template).await).await;
    case.wait_field("ConfigMap", "text", "/data/text", json!("line\n"))
        .await;
}

async fn a_template_may_have_a_crd_and_its_object(case: Case<'_>) {
    let template = yaml(&[
        case.crd(&[("v1", json!({}))]),
        case.resource("v1", "one", json!({})),
    ]);
    ask_for(&case, one_template(&case, &template).await).await;
    case.ready().await;
    assert!(case.exists(&case.kind(), &case.key("one")).await);
}

async fn a_secret_value_in_another_object_is_never_printed(case: Case<'_>) {
    let template = "{apiVersion: v1, kind: ConfigMap, metadata: {name: it, labels: {a: {{ .Values.token | quote }} }}}";
    let from = give_values(&case, "Secret", "token: HUNTER2").await;
    let source = with(
        one_template(&case, template).await,
        "/helm/valuesFrom",
        json!([from]),
    );
    ask_for(&case, source.clone()).await;
    case.ready().await;

    let files = [
        of_source(&case.name, source),
        case.get("ConfigMap", &format!("default/{}", case.name))
            .await,
        object(
            "v1",
            "Secret",
            &case.name,
            json!({"metadata": {"namespace": "default"}, "stringData": {"values.yaml": "token: HUNTER3"}}),
        ),
    ];
    let file = case.write_file(&format!("{}.yaml", case.name), yaml(&files));
    for command in [
        format!("plan -f {}", file.display()),
        format!("render -f {}", file.display()),
        format!("show {}", case.name),
    ] {
        let printed = holdfast(&case, &command).await;
        let text = printed.stdout + &printed.stderr;
        assert!(text.contains("***") && !text.contains("HUNTER"), "{text}");
    }

    give_values(&case, "Secret", "token: HUNTER2/+=").await;
    case.says("Stalled", &["metadata.labels", "Invalid value: \"***\""])
        .await;
}

async fn an_uninstall_ends_though_the_hooks_namespace_is_gone(case: Case<'_>) {
    ask(&case, bundled_chart(json!({"hookTag": "late"}))).await;
    case.ready().await;
    case.simulated()
        .set_image("holdfast.invalid/chart-hook:late", Behaviour::NeverReady);
    case.delete("Installation", &case.name).await;
    case.says("Reconciling", &["pre-delete hook has not completed"])
        .await;
    case.delete("Namespace", &case.name).await;
    case.wait_gone("Installation", &case.name).await;
}
