// `make lint` passes this file with --config, so the patterns are relative to the repository's root.
import js from "@eslint/js";
import stylistic from "@stylistic/eslint-plugin";
import globals from "globals";

export default [
    js.configs.recommended,
    {
        plugins: {"@stylistic": stylistic},
        rules: {
            "@stylistic/max-len": ["error", {code: 120}],
            "@stylistic/semi": "error",
            "eqeqeq": ["error", "smart"],
            "no-eval": "error",
            "no-implied-eval": "error",
            "no-new-func": "error",
            "no-var": "error",
            "prefer-const": "error",
            // Payloads, names and responses must be rendered as text, never as markup.
            "no-restricted-properties": [
                "error", {property: "innerHTML"}, {property: "outerHTML"}, {property: "insertAdjacentHTML"},
            ],
        },
    },
    // The console is served untranspiled, so ecmaVersion limits which browsers can run it.
    {files: ["webr-dispatch/console/*.js"], languageOptions: {ecmaVersion: 2020, globals: globals.browser}},
    {files: ["tests/**/*.js"], languageOptions: {globals: globals.node}},
];
