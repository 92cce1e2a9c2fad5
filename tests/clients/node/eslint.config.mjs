import js from "@eslint/js";

const globals = Object.fromEntries(["console", "fetch", "process", "URL", "URLSearchParams"].map((name) => [name, "readonly"]));

export default [js.configs.recommended, { languageOptions: { globals } }];
