//! The minimum and the maximum of some values, together with their original text.

/// One end of a [`MinMax`].
#[derive(Clone)]
pub struct Bound<T> {
    pub value: T,
    pub text: String,
}

impl<T> Bound<T> {
    /// Reuses the allocation of `self.text`.
    fn set(&mut self, value: T, text: &str) {
        self.value = value;
        text.clone_into(&mut self.text);
    }
}

#[derive(Default)]
pub struct MinMax<T>(Option<[Bound<T>; 2]>);

impl<T: PartialOrd + Clone> MinMax<T> {
    /// Returns the minimum and the maximum, or an empty slice if no value has been added.
    pub fn bounds(&self) -> &[Bound<T>] {
        self.0.as_ref().map_or(&[], |bounds| bounds)
    }

    #[inline]
    pub(super) fn add(&mut self, value: T, text: &str) {
        match &mut self.0 {
            None => {
                let bound = Bound { value, text: text.to_owned() };
                self.0 = Some([bound.clone(), bound]);
            }
            Some([min, _]) if value < min.value => min.set(value, text),
            Some([_, max]) if value > max.value => max.set(value, text),
            Some(_) => {}
        }
    }

    pub(super) fn merge(&mut self, other: &Self) {
        for bound in other.bounds() {
            self.add(bound.value.clone(), &bound.text);
        }
    }
}
