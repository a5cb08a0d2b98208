"""An article and its abstract, or a conversation: the records that several tasks take."""
