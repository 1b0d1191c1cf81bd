//! A contract that is compiled once, to validate individual records in a long-running program.

use std::sync::{Arc, Mutex, OnceLock};

use jiff::Timestamp;
use rowgate_core::{
    Checked, Contract, FunctionSpec, Host, Plan, PythonFunction, PythonRuntime, keys::KeySet,
    lock_mutex,
};
use rowgate_io::{Location, decode_json_lines};

use crate::{Error, Resources, check::references, runtime::threads::run_on_large_stack};

/// Validates a few JSON records at a time on the calling thread, as a request handler needs.
///
/// ```
/// use rowgate::{Gate, Loader};
///
/// let loader = Loader::default();
/// let contract = loader.compile_text("fields: {age: {type: int, min: 0}}")?.contract;
/// let gate = Gate::new(contract, loader.build_host())?;
///
/// let plan = gate.refresh_plan()?;
/// let checked = gate.check_lines(&plan, b"{\"age\": 7}\n{\"age\": -1}\n")?;
/// assert_eq!(checked.valid.iter().collect::<Vec<_>>(), [true, false]);
/// # Ok::<(), rowgate::Error>(())
/// ```
pub struct Gate {
    plan: Arc<Plan>,
    host: Host,
    /// The keys of each `references` constraint, with its index among the key constraints.
    reference_keys: OnceLock<Vec<(usize, KeySet)>>,
    source_name: Arc<str>,
}

impl Gate {
    /// Compiles `contract`.
    ///
    /// # Errors
    ///
    /// [`Error::Contract`] if a field or a rule does not compile.
    pub fn new(contract: Contract, host: Host) -> Result<Self, Error> {
        let python = CachingPython { runtime: host.python, functions: Mutex::default() };
        let host = Host { python: Arc::new(python), ..host };
        let plan = run_on_large_stack(|| Plan::compile(contract.clone(), &host))?;

        Ok(Self {
            plan: Arc::new(plan),
            host,
            reference_keys: OnceLock::new(),
            source_name: "record".into(),
        })
    }

    /// Returns the plan as [`Self::new`] compiled it, in which `now()` is the host's start time.
    pub fn compiled_plan(&self) -> &Plan {
        &self.plan
    }

    /// Returns a plan in which `now()` is the current time. It recompiles the contract only if a
    /// rule reads the clock.
    pub fn refresh_plan(&self) -> Result<Arc<Plan>, Error> {
        if !self.plan.reads_clock {
            return Ok(self.plan.clone());
        }

        let host = Host { start_time: Timestamp::now(), ..self.host.clone() };
        let plan = run_on_large_stack(|| Plan::compile(self.plan.contract.clone(), &host))?;
        Ok(Arc::new(plan))
    }

    /// Checks the JSON Lines in `lines` against `plan`, which comes from [`Self::refresh_plan`].
    ///
    /// `dataset` rules are not evaluated, and `unique` applies only within `lines`. The keys of
    /// `references` are read by the first call, and cached.
    ///
    /// # Errors
    ///
    /// Fails if the contract has an XSD, a record exceeds the size limit, a rule cannot be
    /// evaluated, or the keys of `references` cannot be read. An invalid record is not an error.
    pub fn check_lines<'p>(&self, plan: &'p Plan, lines: &[u8]) -> Result<Checked<'p>, Error> {
        if plan.xsd().is_some() {
            return Err(Error::InvalidUsage(
                "an XSD can only check XML, and the gate receives JSON; use `check` with an XML \
                 input"
                    .to_owned(),
            ));
        }

        let batch =
            decode_json_lines(self.source_name.clone(), lines, plan.fields.names().clone())?;
        let mut evaluated = plan.evaluate(batch).map_err(Error::evaluation)?;
        let reference_keys = self.load_reference_keys()?;
        for (constraint_index, lookup) in evaluated.lookups.iter_mut().enumerate() {
            let reference = reference_keys.iter().find(|(index, _)| *index == constraint_index);
            lookup.failed_indexes = match reference {
                Some((_, key_set)) => key_set.find_missing(&lookup.keys),
                None if lookup.keys.len() > 1 => KeySet::default().insert_keys(&lookup.keys),
                None => Vec::new(),
            };
        }
        Ok(evaluated.finish(0))
    }

    fn load_reference_keys(&self) -> Result<&[(usize, KeySet)], Error> {
        if let Some(reference_keys) = self.reference_keys.get() {
            return Ok(reference_keys);
        }
        let variables = &self.plan.contract.variables;
        variables.reject_misspelled_names()?;

        let mut reference_keys = Vec::new();
        for (constraint_index, reference) in references::list_references(&self.plan) {
            let location = Location::expand(&reference.location, variables)?;
            let mut key_set = KeySet::default();
            references::read_reference_keys(reference, &location, &Resources::default(), |keys| {
                key_set.insert_keys(keys);
                Ok(())
            })?;
            reference_keys.push((constraint_index, key_set));
        }
        Ok(self.reference_keys.get_or_init(|| reference_keys))
    }
}

/// Loads each Python function once, even if the contract is recompiled.
struct CachingPython {
    runtime: Arc<dyn PythonRuntime>,
    functions: Mutex<Vec<(FunctionSpec, Arc<dyn PythonFunction>)>>,
}

impl PythonRuntime for CachingPython {
    fn load(&self, spec: FunctionSpec) -> Result<Arc<dyn PythonFunction>, String> {
        for (cached_spec, function) in lock_mutex(&self.functions).iter() {
            if *cached_spec == spec {
                return Ok(function.clone());
            }
        }

        let function = self.runtime.load(spec.clone())?;
        lock_mutex(&self.functions).push((spec, function.clone()));
        Ok(function)
    }
}
