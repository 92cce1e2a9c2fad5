//! One tool call of a run. It takes the same path as the caller's own would.

use cortex_host_proto::agent::v1 as wire;
use tracing::Instrument;
use tracing::field::Empty;

use super::{Event, Run};
use crate::agents::delegated_task;
use crate::agents::kit::Target;
use crate::approval::Question;
use crate::for_models::{datasets, tools};
use crate::json::Json;
use crate::refusal::Refusal;
use crate::server;
use crate::tools::check_input;

/// More than the service gives the model, so that the service still says that it has cut.
const MAX_RESULT_BYTES: usize = 128 * 1024;

impl Run<'_> {
    pub(super) async fn call(&mut self, wire::ToolCall { name, input_json, .. }: wire::ToolCall) -> wire::ToolResult {
        let (name, input_json) = self.kit.overflow.inner_call(&name, &input_json).unwrap_or((name, input_json));
        // A name that the model has made up could quote a user's rows.
        let known = self.kit.find(&name).map_or("", |_| name.as_str());
        let span = tracing::info_span!(
            "tool",
            otel.name = format!("execute_tool {known}").trim_end(),
            gen_ai.operation.name = "execute_tool",
            gen_ai.tool.name = known,
            "error.type" = Empty,
            cortex.dataset = Empty,
            cortex.row_count = Empty,
        );
        let recorded = self.ledger.begin_call(known, &input_json).await;
        self.context.tell(Event::CallBegan { name: format!("{name:.100}"), input: input_json.clone() }).await;
        let outcome = async {
            recorded?;
            self.make(&name, &input_json).await
        }
        .instrument(span.clone())
        .await;
        let fault = outcome.as_ref().err().map(|refusal| refusal.kind);
        span.record("error.type", fault);
        self.ledger.end_call(fault.unwrap_or("ok"));
        self.context.tell(Event::CallEnded { is_error: fault.is_some() }).await;
        let mut text = outcome.unwrap_or_else(|refusal| refusal.detail);
        text.truncate(text.floor_char_boundary(MAX_RESULT_BYTES));
        wire::ToolResult { text, is_error: fault.is_some() }
    }

    async fn make(&self, name: &str, input: &str) -> Result<String, Refusal> {
        let (context, caller, means) = (self.context, &self.caller, self.kit.find(name)?);
        let (calls, parsed) = (&context.agents.calls, server::parse(input.as_bytes())?);
        if let Some((schema, validator)) = &means.narrowing {
            check_input(input, &parsed, schema, validator)?;
            // The schema would see nothing of a query that is written as a string.
            if matches!((&means.target, parsed.get("query")), (Target::Dataset(_), Some(Json::Text(_)))) {
                return Err(Refusal::invalid("Send the query as an object, not as a string."));
            }
        }
        let tool = match &means.target {
            Target::Dataset(dataset) => return datasets::query_one(calls, caller, dataset, input).await,
            Target::Agent(agent) => {
                let (_, task) = delegated_task(name, input)?;
                let agent = context.agents.find(caller, agent).await?;
                return context.conduct(Some(agent), task, Vec::new()).await;
            }
            Target::Overflow => return self.kit.overflow.answer(name, input),
            Target::Tool(tool) => tool,
        };
        if let Some(outcome) = datasets::call(calls, caller, tool, input).await {
            return outcome;
        }
        let call = calls.prepare_tool(caller, tool, &parsed).await?;
        let mut approver = None;
        if call.requires_approval {
            let owner = context.approver.as_deref().unwrap_or_default();
            let question = Question { calls, caller, owner, call: &call };
            let asked = question.open(context.approver.is_some()).await?;
            let ticket = asked.ticket.clone();
            context.tell(Event::Asks(asked)).await;
            approver = Some(question.wait(&ticket).await?);
        }
        if !call.read_only {
            context.changers().push(name.to_owned());
        }
        let agent = Some(self.kit.agent.as_str()).filter(|agent| !agent.is_empty()).unwrap_or(super::ORCHESTRATOR);
        tools::run(calls, approver.as_ref().unwrap_or(caller), agent, &call).await
    }
}
