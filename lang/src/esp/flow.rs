//! A window's output, and what is known of its keys.

use millrace_core::expr::{Operation, RowFact};
use millrace_core::ops::window::{Keyed, Resolution};
use millrace_core::ops::{Project, Window};
use millrace_core::plan::{Changes, Removal};
use millrace_core::{Expr, Plan, Result, Stream, Value};

#[derive(Clone, Debug)]
pub struct Flow {
    pub stream: Stream,
    pub key: Vec<usize>,
    /// Whether no two present rows can have one key.
    pub is_unique: bool,
    pub is_oldest_first: bool,
}

/// Whether it would give another value if it were worked out again for the row's delete.
fn must_be_stored(expr: &Expr) -> bool {
    expr.uses_globals()
        || expr.any(&mut |part| matches!(part.operation, Operation::Row(RowFact::Now | RowFact::Guid(_))))
}

impl Flow {
    pub fn new(stream: Stream, key: Vec<usize>, is_unique: bool) -> Self {
        Self { stream, key, is_unique, is_oldest_first: false }
    }

    pub fn on(&self, stream: Stream) -> Self {
        Self { stream, ..self.clone() }
    }

    pub fn changes(&self, plan: &Plan) -> Changes {
        plan.shape(self.stream).changes
    }

    pub fn removal(&self, plan: &Plan) -> Removal {
        match self.changes(plan) {
            Changes::InsertOnly => Removal::Never,
            Changes::Exact if self.is_oldest_first => Removal::OldestFirst,
            _ => Removal::ByKey(self.key.clone()),
        }
    }

    /// Passes it through a keyed window. A row can be changed only by one that agrees with it in the `owner` columns.
    pub fn resolved(&self, plan: &mut Plan, resolution: Resolution, owner: Vec<usize>) -> Result<Self> {
        let window = Window { key: Some(Keyed { columns: self.key.clone(), resolution, owner }), ..Window::default() };
        Ok(Self::new(
            plan.add(window, &[self.stream])?,
            self.key.clone(),
            self.is_unique || resolution != Resolution::Unchecked,
        ))
    }

    /// With whole rows in its deletes. No key is checked.
    pub fn exact(&self, plan: &mut Plan) -> Result<Self> {
        if self.changes(plan) <= Changes::Exact {
            Ok(self.clone())
        } else {
            self.resolved(plan, Resolution::Unchecked, Vec::new())
        }
    }

    /// As a stateful window has it: one row for each key. Rows are kept only if that is not already so.
    pub fn stateful(&self, plan: &mut Plan, resolution: Resolution) -> Result<Self> {
        if self.is_unique && self.changes(plan) <= Changes::Exact {
            Ok(self.clone())
        } else {
            self.resolved(plan, resolution, Vec::new())
        }
    }

    /// Works out `fields`, among which this flow's key has the places `key`.
    pub fn computed(
        &self,
        plan: &mut Plan,
        fields: Vec<(String, Expr)>,
        key: Vec<usize>,
        globals: Vec<Value<'static>>,
    ) -> Result<Self> {
        let is_for_keyed_window =
            self.changes(plan) != Changes::InsertOnly && fields.iter().any(|(_, expr)| must_be_stored(expr));
        let stream = plan.add(Project { fields, globals, is_for_keyed_window }, &[self.stream])?;
        let flow = Self { stream, key, ..self.clone() };
        if is_for_keyed_window { flow.exact(plan) } else { Ok(flow) }
    }

    /// Adds a last column, worked out once for each row.
    pub fn with_column(&self, plan: &mut Plan, name: &str, expr: Expr, globals: Vec<Value<'static>>) -> Result<Self> {
        let fields = plan.fields(self.stream).into_iter().chain([(name.into(), expr)]).collect();
        self.computed(plan, fields, self.key.clone(), globals)
    }

    /// Keeps the first `width` columns.
    pub fn narrowed(&self, plan: &mut Plan, width: usize) -> Result<Self> {
        Ok(self.on(plan.select(self.stream, 0..width)?))
    }

    pub fn filtered(&self, plan: &mut Plan, condition: Expr, globals: Vec<Value<'static>>) -> Result<Self> {
        if !must_be_stored(&condition) {
            return Ok(self.on(plan.filter(self.stream, condition)?));
        }
        let (width, tested) = (plan.schema(self.stream).len(), self.with_column(plan, "passes", condition, globals)?);
        let passes = Expr::column(plan.schema(tested.stream), width);
        tested.on(plan.filter(tested.stream, passes)?).narrowed(plan, width)
    }
}
