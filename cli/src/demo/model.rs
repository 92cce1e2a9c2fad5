//! Gives the demo's agents a model if the environment has a provider's key.

/// The `[model]` between these lines is written anew at each start.
const BEGIN: &str = "# From the environment. The demo rewrites everything up to the next comment.\n";
const END: &str = "# End of the part from the environment.\n";

/// The variables are those that the provider's own SDKs read.
struct Provider {
    name: &'static str,
    model: &'static str,
    key_variable: &'static str,
    url_variable: &'static str,
    /// What those SDKs add to that URL.
    url_suffix: &'static str,
}

const PROVIDERS: [Provider; 2] = [
    Provider {
        name: "anthropic",
        model: "claude-sonnet-5",
        key_variable: "ANTHROPIC_API_KEY",
        url_variable: "ANTHROPIC_BASE_URL",
        url_suffix: "/v1",
    },
    Provider {
        name: "openai",
        model: "gpt-5.6",
        key_variable: "OPENAI_API_KEY",
        url_variable: "OPENAI_BASE_URL",
        url_suffix: "",
    },
];

/// Returns the configuration, and a sentence that says which model it has. The key itself is never written.
pub(super) fn configure(config: &str) -> (String, String) {
    let own = match config.split_once(BEGIN).and_then(|(before, rest)| Some((before, rest.split_once(END)?.1))) {
        Some((before, after)) => format!("{}\n{after}", before.trim_end()),
        None => config.to_owned(),
    };
    if own.lines().any(|line| line.trim_start().starts_with("[model]")) {
        return (own, "Its agent uses the [model] in cortex.toml.".to_owned());
    }
    let is_set = |variable| std::env::var(variable).is_ok_and(|value| !value.is_empty());
    let Some(provider) = PROVIDERS.iter().find(|provider| is_set(provider.key_variable)) else {
        return (own, "To give its agent a model, set ANTHROPIC_API_KEY or OPENAI_API_KEY and start again.".to_owned());
    };
    let Provider { name, model, key_variable, url_variable, url_suffix } = provider;
    let mut section =
        format!("[model]\nprovider = \"{name}\"\ndefault = \"{model}\"\napi_key = \"${{{key_variable}}}\"\n");
    if is_set(url_variable) {
        section += &format!("base_url = \"${{{url_variable}}}{url_suffix}\"\n");
    }
    (
        format!("{own}\n{BEGIN}{section}{END}"),
        format!("Its agent uses {model} with your {key_variable}, once you chat with it."),
    )
}
