// @grafana/schema has only TypeScript types, so a dashboard is checked by compiling it as a literal.
import type * as grafana from "@grafana/schema";
import type * as stat from "@grafana/schema/dist/types/raw/composable/stat/panelcfg/x/StatPanelCfg_types.gen";
import type * as table from "@grafana/schema/dist/types/raw/composable/table/panelcfg/x/TablePanelCfg_types.gen";
import type * as timeseries from "@grafana/schema/dist/types/raw/composable/timeseries/panelcfg/x/TimeSeriesPanelCfg_types.gen";

/** JSON has an enum's values in place of its members. */
type Json<T> = T extends string ? `${T}` : T extends object ? { [K in keyof T]: Json<T[K]> } : T;

/** The package leaves a data source's own fields open. These are Prometheus's that we use. */
interface Target extends grafana.DataQuery {
  expr: string;
  legendFormat?: string;
  instant?: boolean;
  format?: "table";
}

/** Grafana fills in the options that a panel leaves out. */
interface Panel<Type, Options, Custom>
  extends Omit<grafana.Panel, "type" | "options" | "fieldConfig" | "targets"> {
  type: Type;
  options: Partial<Options>;
  fieldConfig: Omit<grafana.FieldConfigSource, "defaults"> & {
    defaults: Omit<grafana.FieldConfig, "custom"> & { custom?: Partial<Custom> };
  };
  targets: Target[];
}

type AnyPanel =
  | grafana.RowPanel
  | Panel<"stat", stat.Options, never>
  | Panel<"table", table.Options, table.FieldConfig>
  | Panel<"timeseries", timeseries.Options, timeseries.FieldConfig>;

export type Dashboard = Json<Omit<grafana.Dashboard, "panels"> & { panels: AnyPanel[] }>;
