//! The application's tools, as far as the signed-in person may call them.

use cortex_host_core::toolbox::VisibleTools;
use maud::html;
use serde_json::Value;

use super::page::{self, Page};
use super::session::Session;
use super::widgets;

pub(super) async fn all(session: Session) -> Page {
    let VisibleTools { tools, is_complete } = session.host().toolbox.visible_to(&session.caller).await;
    let pretty = |json: &str| format!("{:#}", serde_json::from_str::<Value>(json).unwrap_or_default());
    let content = html! {
        @if !is_complete { (widgets::notice("warning", "A tool service cannot be used just now, so its tools are missing.")) }
        @if tools.is_empty() { (widgets::empty("There is no tool that you may call.")) }
        @for tool in tools {
            section.card {
                h2 {
                    code { (tool.name) }
                    @if tool.read_only { span.badge.good { "read-only" } } @else { span.badge { "makes changes" } }
                    @if tool.requires_approval { span.badge.warning { "needs your approval" } }
                }
                p.muted { (tool.description) }
                details { summary { "Input" } (widgets::snippet(&pretty(&tool.input_schema_json))) }
                @if !tool.output_schema_json.is_empty() {
                    details { summary { "Output" } (widgets::snippet(&pretty(&tool.output_schema_json))) }
                }
            }
        }
    };
    Ok(page::within(&session, "Tools", "Tools", "What an agent can do when it acts as you.", content))
}
