//! The contents of a generated Secret.

use std::collections::BTreeMap;

use anyhow::Result;
use base64::{Engine, prelude::BASE64_STANDARD};
use holdfast_crds::{Encoding, GeneratedSecret, TlsSet, Usage};
use holdfast_planner::model::{
    labels,
    object::{ObjectKey, json::Json},
};
use jiff::{Timestamp, ToSpan, civil::Date, tz::TimeZone};
use k8s_openapi::ByteString;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType,
    ExtendedKeyUsagePurpose, IsCa, KeyPair, KeyUsagePurpose,
};
use serde_json::{Value, json};

type Data = BTreeMap<String, ByteString>;

pub fn secret(
    installation: &str,
    key: &ObjectKey,
    wanted: &GeneratedSecret,
    now: Timestamp,
) -> Result<Value> {
    let mut metadata = json!({
        "name": key.name,
        "namespace": key.namespace,
        "labels": {labels::GENERATED: installation},
    });
    let mut data = Data::new();
    for random in &wanted.random {
        let mut bytes = vec![0; random.bytes.try_into()?];
        getrandom::fill(&mut bytes)?;
        let value = match random.encoding {
            Encoding::Base64 => BASE64_STANDARD.encode(bytes).into(),
            Encoding::Hex => hex::encode(bytes).into(),
            Encoding::Raw => bytes,
        };
        data.insert(random.key.clone(), ByteString(value));
    }
    if let Some(tls) = &wanted.tls {
        let today = now.to_zoned(TimeZone::UTC).date();
        // Certificates are dated from midnight, and the first day is for clocks that are behind.
        let (from, until) = (
            today.yesterday()?,
            today.checked_add((tls.valid_days + 1).days())?,
        );
        certificates(&mut data, &format!("{} CA", key.name), tls, from, until)?;
        let expires = until.to_zoned(TimeZone::UTC)?.timestamp();
        metadata.set("/annotations", json!({labels::EXPIRES: expires}));
    }
    Ok(json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data}))
}

fn certificates(
    data: &mut Data,
    ca_name: &str,
    tls: &TlsSet,
    from: Date,
    until: Date,
) -> Result<()> {
    let params = |common_name: &str, names: &[String]| -> Result<_> {
        let midnight =
            |day: Date| rcgen::date_time_ymd(day.year().into(), day.month() as u8, day.day() as u8);
        let mut params = CertificateParams::new(names)?;
        params.distinguished_name = DistinguishedName::new();
        params
            .distinguished_name
            .push(DnType::CommonName, common_name);
        (params.not_before, params.not_after) = (midnight(from), midnight(until));
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        Ok(params)
    };
    let mut put = |key: &String, pem: String| data.insert(key.clone(), ByteString(pem.into()));

    let mut authority = params(ca_name, &[])?;
    authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    authority.key_usages.push(KeyUsagePurpose::KeyCertSign);
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;
    put(&tls.ca.cert, authority.pem());
    if let Some(key) = &tls.ca.key {
        put(key, authority.key().serialize_pem());
    }

    for wanted in &tls.certificates {
        let mut leaf = params(
            wanted.names.first().map_or("", String::as_str),
            &wanted.names,
        )?;
        leaf.use_authority_key_identifier_extension = true;
        leaf.extended_key_usages = vec![match wanted.usage {
            Usage::Server => ExtendedKeyUsagePurpose::ServerAuth,
            Usage::Client => ExtendedKeyUsagePurpose::ClientAuth,
        }];
        let key = KeyPair::generate()?;
        put(&wanted.cert, leaf.signed_by(&key, &authority)?.pem());
        put(&wanted.key, key.serialize_pem());
    }
    Ok(())
}
