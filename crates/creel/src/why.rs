//! `creel why`.

use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use axum::body::{Body, Bytes, to_bytes};
use creel_model::ApplicationId;
use creel_settings::ClientSettings;
use creel_web::api::Amounts;
use creel_web::api::preemption::Plan;
use creel_web::api::why::{self, Limit, Why};
use creel_web::with_causes;
use serde_json::Value;

use crate::arguments::WhyOptions;
use crate::terminal::printable;

const MAX_DOCUMENT_BYTES: usize = 16 << 20;
const TIMEOUT: Duration = Duration::from_secs(30);

pub(crate) async fn why(folder: &Path, options: &WhyOptions) -> anyhow::Result<u8> {
    let ClientSettings { web, user, .. } = ClientSettings::of_folder(folder)?;
    let address = format!("{}:{}", web.reachable_host(), web.port);
    let place = format!("{address} ({})", web.source);
    let fetched = tokio::time::timeout(TIMEOUT, fetch(&address, options.application, &user)).await;
    let (is_found, body) = fetched
        .unwrap_or_else(|_| Err(anyhow!("it was silent for {} seconds", TIMEOUT.as_secs())))
        .map_err(|why| anyhow!("no answer from {place}: {}", with_causes(&*why)))?;
    let not_ours = || format!("the ResourceManager at {place} is not Creel, and cannot say why");
    let document: Value = serde_json::from_slice(&body).with_context(not_ours)?;
    if !is_found {
        let message = document["RemoteException"]["message"].as_str();
        bail!(printable(message.with_context(not_ours)?));
    }
    let mut output = io::stdout().lock();
    if options.json {
        writeln!(output, "{document:#}")?;
    } else {
        print(&mut output, &serde_json::from_value(document).with_context(not_ours)?)?;
    }
    Ok(0)
}

async fn fetch(address: &str, id: ApplicationId, user: &str) -> anyhow::Result<(bool, Bytes)> {
    let url = format!("http://{address}{}?{}", why::path(id), creel_web::user_parameter(user));
    let response = creel_web::http_client().get(url.parse()?).await?;
    let is_found = response.status().is_success();
    Ok((is_found, to_bytes(Body::new(response.into_body()), MAX_DOCUMENT_BYTES).await?))
}

fn print(output: &mut impl Write, why: &Why) -> io::Result<()> {
    let Why { application, state, queue, user, summary, waits } = why;
    writeln!(output, "{application} of {} in {} is {state}.", printable(user), printable(queue))?;
    if waits.is_empty() {
        writeln!(output, "{}", printable(summary))?;
    }
    for wait in waits {
        writeln!(output, "\nIt waits for {}:", wait.text)?;
        for limit in &wait.limits {
            print_limit(output, limit)?;
        }
        if let Some(prospect) = &wait.prospect {
            writeln!(output, "  {}", printable(prospect))?;
        }
        for plan in &wait.plans {
            print_plan(output, plan)?;
        }
        if !wait.advice.is_empty() {
            let scope = if wait.count > 1 && !wait.is_gang { ", for one more" } else { "" };
            writeln!(output, "  Advice{scope}:")?;
        }
        for setting in &wait.advice {
            writeln!(output, "    {} = {}", printable(&setting.key), setting.value)?;
        }
    }
    Ok(())
}

fn print_limit(output: &mut impl Write, limit: &Limit) -> io::Result<()> {
    let outlook = if limit.is_permanent { " (waiting will not help)" } else { "" };
    writeln!(output, "  - {}{outlook}", printable(&limit.text))?;
    for holder in &limit.holders {
        let (user, queue) = (printable(&holder.user), printable(&holder.queue));
        writeln!(output, "      {}  {user}  {queue}  {}", holder.application, list(&holder.holds))?;
    }
    match limit.holder_count.saturating_sub(limit.holders.len()) {
        0 => Ok(()),
        others => writeln!(output, "      and {others} more"),
    }
}

fn print_plan(output: &mut impl Write, plan: &Plan) -> io::Result<()> {
    let seats = plan.nodes.iter().map(|seat| format!("{} on {}", seat.containers, seat.node));
    writeln!(output, "    {}:", printable(&seats.collect::<Vec<_>>().join(", ")))?;
    for victim in &plan.victims {
        let (user, queue) = (printable(&victim.owner.user), printable(&victim.owner.queue));
        writeln!(
            output,
            "      {}  {user}  {queue}  {}",
            printable(&victim.container),
            list(&victim.size)
        )?;
    }
    Ok(())
}

fn list(amounts: &Amounts) -> String {
    let held = amounts.0.iter().filter(|(_, amount)| **amount > 0);
    held.map(|(name, amount)| format!("{name}={amount}")).collect::<Vec<_>>().join(" ")
}
