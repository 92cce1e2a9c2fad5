//! The application's tools, as far as the visitor may call them.

use maud::html;
use serde_json::Value;

use super::page::{self, Page};
use super::session::Visitor;

pub(super) async fn all(visitor: Visitor) -> Page {
    let offer = visitor.portal.calls.tools.recent_offer().await;
    let tools = visitor.portal.calls.tools.shown_to(&visitor.caller, &offer);
    let pretty = |json: &str| format!("{:#}", serde_json::from_str::<Value>(json).unwrap_or_default());
    let content = html! {
        @if !offer.is_complete { (page::notice("warning", "A tool service cannot be used just now, so its tools are missing.")) }
        @if tools.is_empty() { (page::empty("There is no tool that you may call.")) }
        @for tool in tools {
            section.card {
                h2 {
                    code { (tool.name) }
                    @if tool.read_only { span.badge.good { "read-only" } } @else { span.badge { "makes changes" } }
                    @if tool.requires_approval { span.badge.warning { "needs your approval" } }
                }
                p.muted { (tool.description) }
                details { summary { "Input" } (page::snippet(&pretty(&tool.input_schema_json))) }
                @if !tool.output_schema_json.is_empty() {
                    details { summary { "Output" } (page::snippet(&pretty(&tool.output_schema_json))) }
                }
            }
        }
    };
    Ok(page::within(&visitor, "Tools", "Tools", "What an agent can do when it acts as you.", content))
}
