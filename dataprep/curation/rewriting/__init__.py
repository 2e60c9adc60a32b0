"""--clean and --redact: functions that rewrite one text, and the steps that apply them to rows."""
