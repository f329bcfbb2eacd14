-- The ids under which autoscalers know a group's undelivered capacity, as JSON. Null while it has none.
ALTER TABLE node_groups ADD COLUMN placeholders TEXT;
