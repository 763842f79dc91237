"""What every layer and the backends share: types, layouts, the op table, options and errors."""
