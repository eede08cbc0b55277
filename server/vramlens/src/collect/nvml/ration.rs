//! How often processes may be listed.

/// Each kind of call may take one part in this many of the time.
pub const TIME_SHARE: u64 = 250;
/// Lists may run ahead of their share by this much, so that a burst of changes is seen promptly.
const BURST: u64 = 2_000_000;

#[derive(Default)]
pub struct Ration {
    /// When the time spent so far will have been earned.
    paid_at: u64,
    latest: [u64; 8],
}

impl Ration {
    pub fn allows(&self, time: u64) -> bool {
        self.paid_at <= time + BURST
    }

    /// A slow call was waiting for the driver's lock, which a process holds for long as it opens or closes a context.
    /// Only the quickest show how long a list holds it.
    pub fn charge(&mut self, from: u64, to: u64) {
        self.latest.rotate_left(1);
        self.latest[0] = to - from;
        self.paid_at = self.paid_at.max(from) + self.latest.into_iter().min().unwrap_or(0) * TIME_SHARE;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: u64 = 1_000_000;

    /// When each list begins, if one is wanted every 10 ms for ten minutes.
    fn lists(length: impl Fn(usize) -> u64) -> Vec<u64> {
        let (mut ration, mut time, mut starts) = (Ration::default(), 0, Vec::new());
        while time < 600 * SECOND {
            if ration.allows(time) {
                let end = time + length(starts.len());
                ration.charge(time, end);
                starts.push(std::mem::replace(&mut time, end));
            }
            time += 10_000;
        }
        starts
    }

    #[test]
    fn lists_that_are_always_slow_get_their_share_of_the_time() {
        assert!((530..550).contains(&lists(|_| 4_500).len()));
    }

    #[test]
    fn lists_that_wait_for_the_driver_hold_up_no_later_ones() {
        let starts = lists(|number| if number % 100 < 3 { 400_000 } else { 200 });
        assert!(starts.windows(2).all(|pair| pair[1] - pair[0] < SECOND / 2));
    }
}
