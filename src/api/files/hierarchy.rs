//! The part of a model file that holds `mixed` or `clustered`.

use serde::{Deserialize, Serialize};

use crate::api::model::{AdaptedRows, Hierarchies};
use crate::error::Result;
use crate::io::container::Container;
use crate::model::multitask::hierarchy::{
    Clusters, Effects, Grouping, Hierarchy, Labels, Spreads, TargetModel, Term,
};

const ADAPTED: &str = "adapted_rows";

#[derive(Serialize, Deserialize)]
pub(super) struct Header {
    categories: Vec<Labels>,
    /// Each hierarchy in turn, and how many each target has. Without those counts, each has one.
    targets: Vec<TargetHeader>,
    #[serde(default)]
    parts: Option<Vec<usize>>,
    adapted: Option<AdaptedRows>,
}

impl Header {
    pub fn is_by_class(&self) -> bool {
        self.parts.iter().flatten().any(|&count| count > 1)
    }
}

#[derive(Serialize, Deserialize)]
struct TargetHeader {
    spreads: Spreads,
    terms: Vec<TermHeader>,
    shares: Option<Vec<f64>>,
}

#[derive(Serialize, Deserialize)]
struct TermHeader {
    grouping: Grouping,
    levels: Vec<u32>,
    explained: f64,
    parents: Vec<usize>,
}

fn put_term(container: &mut Container, stem: &str, term: &Term) -> TermHeader {
    container.put(&format!("{stem}.prior"), &term.prior);
    container.put(&format!("{stem}.means"), &term.effects.means);
    container.put(&format!("{stem}.covariances"), &term.effects.covariances);
    container.put(&format!("{stem}.memberships"), &term.effects.memberships);
    container.put(&format!("{stem}.links"), &term.loadings);
    for (parent, blocks) in &term.parents {
        container.put(&format!("{stem}.parent_{parent}"), blocks);
    }
    TermHeader {
        grouping: term.grouping.clone(),
        levels: term.levels.clone(),
        explained: term.explained,
        parents: term.parents.iter().map(|parent| parent.0).collect(),
    }
}

fn take_term(container: &mut Container, stem: &str, header: TermHeader) -> Result<Term> {
    let parent = |parent: usize| Ok((parent, container.take(&format!("{stem}.parent_{parent}"))?));
    Ok(Term {
        parents: header
            .parents
            .into_iter()
            .map(parent)
            .collect::<Result<_>>()?,
        grouping: header.grouping,
        levels: header.levels,
        explained: header.explained,
        prior: container.take(&format!("{stem}.prior"))?,
        loadings: container.take(&format!("{stem}.links"))?,
        effects: Effects {
            means: container.take(&format!("{stem}.means"))?,
            covariances: container.take(&format!("{stem}.covariances"))?,
            memberships: container.take(&format!("{stem}.memberships"))?,
        },
    })
}

pub(super) fn put(container: &mut Container, model: &Hierarchies) -> Header {
    model
        .adapted
        .iter()
        .for_each(|adapted| container.put(ADAPTED, &adapted.reading.rows));
    let target = |(at, fit): (usize, &Hierarchy)| {
        let name = |part: &str| format!("target_{at}.{part}");
        container.put(&name("shared"), &fit.shared);
        container.put(&name("links"), &fit.loadings);
        fit.span
            .iter()
            .for_each(|span| container.put(&name("span"), span));
        if let Some(clusters) = &fit.clusters {
            container.put(&name("centres"), &clusters.centres);
            container.put(&name("covariances"), &clusters.covariances);
        }
        let term = |(at, term)| put_term(container, &name(&format!("term_{at}")), term);
        TargetHeader {
            spreads: fit.spreads.clone(),
            terms: fit.terms.iter().enumerate().map(term).collect(),
            shares: fit
                .clusters
                .as_ref()
                .map(|clusters| clusters.shares.clone()),
        }
    };
    Header {
        targets: model
            .fits
            .iter()
            .flat_map(|fit| &fit.parts)
            .enumerate()
            .map(target)
            .collect(),
        parts: Some(model.fits.iter().map(|fit| fit.parts.len()).collect()),
        categories: model.categories.clone(),
        adapted: model.adapted.clone(),
    }
}

pub(super) fn take(
    container: &mut Container,
    Header {
        categories,
        targets,
        parts,
        mut adapted,
    }: Header,
) -> Result<Hierarchies> {
    if let Some(adapted) = &mut adapted {
        adapted.reading.rows = container.take(ADAPTED)?;
    }
    let target = |(
        at,
        TargetHeader {
            spreads,
            terms,
            shares,
        },
    ): (usize, TargetHeader)| {
        let name = |part: &str| format!("target_{at}.{part}");
        let term = |(at, term)| take_term(container, &name(&format!("term_{at}")), term);
        Ok(Hierarchy {
            terms: terms
                .into_iter()
                .enumerate()
                .map(term)
                .collect::<Result<_>>()?,
            shared: container.take(&name("shared"))?,
            loadings: container.take(&name("links"))?,
            span: container.take_optional(&name("span"))?,
            clusters: match shares {
                Some(shares) => Some(Clusters {
                    shares,
                    centres: container.take(&name("centres"))?,
                    covariances: container.take(&name("covariances"))?,
                }),
                None => None,
            },
            spreads,
        })
    };
    let counts = parts.unwrap_or_else(|| vec![1; targets.len()]);
    let mut all = targets.into_iter().enumerate().map(target);
    let model = |count: usize| {
        let parts = all.by_ref().take(count).collect::<Result<_>>()?;
        Ok(TargetModel { parts })
    };
    Ok(Hierarchies {
        fits: counts.into_iter().map(model).collect::<Result<_>>()?,
        categories,
        adapted,
    })
}

impl AdaptedRows {
    /// `labels` are the sizes of the label columns.
    pub(super) fn is_consistent(&self, width: usize, labels: &[usize], targets: usize) -> bool {
        let (reading, rows) = (&self.reading, self.weights.len());
        let known = |(codes, &len): (&Vec<Option<u32>>, &usize)| {
            codes.len() == rows
                && codes
                    .iter()
                    .all(|code| code.is_some_and(|code| (code as usize) < len))
        };
        (
            reading.rows.dim(),
            reading.offsets.len(),
            reading.codes.len(),
        ) == ((rows, width), rows, labels.len())
            && reading.codes.iter().zip(labels).all(known)
            && self.targets.len() == targets
            && self.targets.iter().all(|values| values.len() == rows)
    }
}
