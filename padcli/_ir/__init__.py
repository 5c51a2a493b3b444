"""The intermediate representation: Model, Graph, Node, Value and Fact."""
